//! The contents of a cluster, for the tests to compare proposals with.

use kube::ResourceExt;
use kube::core::DynamicObject;
use serde_json::{Value, json};

use crate::api::{ClaimRecord, Composition, JsonMap, ModulePackage, Move};
use crate::base::identity::{ClaimKey, Identity};
use crate::blueprint::Site;
use crate::blueprint::testing::yaml;
use crate::catalog::revisions;
use crate::diff::{Platform, Proposal, StoredClaims, compare, text_lines};
use crate::engine::outputs_name;

pub const PACKAGE: &str = "
url: oci://registry.example.com/modules
digest: sha256:0f1e2d3c4b5a69788796a5b4c3d2e1f00f1e2d3c4b5a69788796a5b4c3d2e1f0
modules:
  .:
    variables: {v: {}, w: {}, token: {sensitive: true}}
    outputs: {host: {}, password: {sensitive: true}}
";

pub const SPEC: &str = r#"
claim:
  apiVersion: example.com/v1
  kind: Thing
  schema: {size: integer | default=20, zones: '[]string | default=["x", "y"]'}
package: modules
deletionPolicy: Destroy
locals: {port: 80}
stages:
  - {name: net, vars: {v: 1}}
  - name: db
    vars:
      v: "{{ claim.spec.size }}"
      w: "{{ stages.net.outputs.host }}:{{ locals.port }}"
      token: "{{ stages.net.outputs.password }}"
  - {name: copy, forEach: {items: "{{ claim.spec.zones }}"}, vars: {v: "{{ item }}"}}
connectionSecret: {data: {password: "{{ stages.db.outputs.password }}"}}
"#;

/// A cluster whose claims, named `c0`, `c1` and so on, have applied every stage.
pub struct TestCluster {
    spec: String,
    /// The specs that the Composition had before.
    earlier: Vec<String>,
    pub stored: StoredClaims,
}

pub fn manifest_of(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "claimform.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn thing(name: &str, spec: &Value) -> Value {
    let metadata = json!({"name": name, "namespace": "shop"});
    json!({"apiVersion": "example.com/v1", "kind": "Thing", "metadata": metadata, "spec": spec})
}

pub fn replaced(spec: &str, edits: &[(&str, &str)]) -> String {
    edits.iter().fold(spec.to_owned(), |spec, (from, to)| {
        assert!(spec.contains(from), "{from}");
        spec.replace(from, to)
    })
}

pub fn revision_of(spec: &str) -> String {
    revisions::newest(&Composition::new("things", yaml(spec))).name_any()
}

impl TestCluster {
    pub fn of(claims: usize) -> Self {
        Self::on(SPEC.to_owned(), claims)
    }

    pub fn on(spec: String, claims: usize) -> Self {
        let mut stored = StoredClaims::default();
        for n in 0..claims {
            let name = format!("c{n}");
            let claim =
                json!({"group": "example.com", "kind": "Thing", "namespace": "shop", "name": name});
            let recorded = json!({
                "clusterName": "test", "claim": claim, "composition": "things",
                "revision": revision_of(&spec), "standing": "Claimed",
            });
            let mut record = ClaimRecord::new(&name, serde_json::from_value(recorded).unwrap());
            let key = record.claim_key();
            for stage in ["net", "db", "copy/x", "copy/y"] {
                let object = Identity::new("test", key.clone()).stage_object(stage);
                let outputs = yaml("{host: h, password: hunter2}");
                stored
                    .outputs
                    .insert(("claimform-runners".into(), outputs_name(&object)), outputs);
                record.spec.stages.push(yaml(&format!(
                    "{{name: {stage}, namespace: claimform-runners, object: {object}, \
                     package: modules, deletionPolicy: Destroy, mayHaveApplied: true}}"
                )));
            }
            let claim = thing(&name, &json!({"size": 20 + n, "zones": ["x", "y"]}));
            stored
                .claims
                .insert(key.clone(), serde_json::from_value(claim).unwrap());
            stored.records.insert(key, record);
        }
        Self {
            spec,
            earlier: Vec::new(),
            stored,
        }
    }

    /// Makes the `edits` to the Composition, and moves no claim to the new revision.
    pub fn after(mut self, edits: &[(&str, &str)]) -> Self {
        let edited = replaced(&self.spec, edits);
        self.earlier.push(std::mem::replace(&mut self.spec, edited));
        self
    }

    /// Makes the `edits` to the Composition, and moves `c0` to the new revision, where it has
    /// failed.
    pub fn halted_after(self, edits: &[(&str, &str)]) -> Self {
        let mut cluster = self.after(edits);
        let record = &mut cluster.stored.records.values_mut().next().unwrap().spec;
        record.r#move = Some(Move {
            from: record.revision.replace(revision_of(&cluster.spec)).unwrap(),
            failed: true,
            excused: false,
        });
        cluster
    }

    /// Returns the text that `diff` prints for the Composition with the `edits` made to its YAML.
    pub fn edited(&self, edits: &[(&str, &str)]) -> String {
        let spec = replaced(&self.spec, edits);
        self.given(&[manifest_of("Composition", "things", &yaml(&spec))])
    }

    /// Returns the text that `diff` prints for these objects, or their first fault.
    pub fn given(&self, objects: &[Value]) -> String {
        let current = self.platform();
        let mut proposal = Proposal::default();
        let mut faults = Vec::new();
        let of_kind = |kind| objects.iter().filter(move |it| it["kind"] == kind).cloned();
        for package in of_kind("ModulePackage") {
            let package = serde_json::from_value(package).unwrap();
            faults.extend(proposal.add_package(package, &current));
        }
        for composition in of_kind("Composition") {
            let composition = serde_json::from_value(composition).unwrap();
            faults.extend(proposal.add_composition(composition, &current));
        }
        let proposed = proposal.applied_to(&current);
        faults.extend(
            proposal
                .compositions
                .keys()
                .flat_map(|name| proposed.faults_of(name)),
        );
        if let Some(fault) = faults.first() {
            return fault.to_string();
        }
        for claim in of_kind("Thing") {
            let kind = ("example.com".to_owned(), "Thing".to_owned());
            let owner = proposed.owner_of(&kind).unwrap().unwrap();
            let claim: DynamicObject =
                serde_json::from_value(owner.schema.admit(&claim).unwrap()).unwrap();
            let key = ClaimKey {
                group: kind.0,
                kind: kind.1,
                namespace: "shop".into(),
                name: claim.name_any(),
            };
            proposal.claims.insert(key, claim);
        }
        let compared = compare(&current, &proposed, &proposal, &self.stored);
        assert_eq!(compared.warning, None);
        assert!(!json!(compared.diff).to_string().contains("hunter2"));
        text_lines(&compared.diff).join("\n") + "\n"
    }

    fn platform(&self) -> Platform {
        let site = Site {
            engines: crate::api::Engine::ALL.into(),
            cluster_name: "test".into(),
            runner_namespace: "claimform-runners".into(),
            terraform_defaults: JsonMap::new(),
        };
        let composition = |spec: &String| Composition::new("things", yaml(spec));
        let specs = self.earlier.iter().chain([&self.spec]);
        let mut platform = Platform::new(
            site,
            vec![composition(&self.spec)],
            vec![ModulePackage::new("modules", yaml(PACKAGE))],
            specs
                .map(|spec| revisions::newest(&composition(spec)))
                .collect(),
        );
        let crd = platform
            .compile(&composition(&self.spec))
            .unwrap()
            .crd(None);
        platform
            .crds
            .insert(("example.com".into(), "Thing".into()), crd);
        platform
    }
}
