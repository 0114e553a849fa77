//! Defines what users do in each phase of a claim's lifecycle, and how to tell that the phase has
//! ended.

use serde_json::{Value, json};

use crate::support::{Object, TestEnv, add_package, condition, is_planned};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Serve,
    Create,
    ApproveCreation,
    Edit,
    Replace,
    ApproveReplacement,
    RollOut,
    DropStage,
    ApproveDrop,
    Delete,
    DeleteComposition,
    Import,
    ApproveImport,
    ConsentToMove,
    Move,
    DeleteOldClaim,
    DeleteUnderApprove,
    ApproveDeletion,
}

use Phase::*;

/// The life of a claim that builds its own infrastructure.
pub const BUILT: &[Phase] = &[
    Serve,
    Create,
    ApproveCreation,
    Edit,
    Replace,
    ApproveReplacement,
    RollOut,
    DropStage,
    ApproveDrop,
    Delete,
    DeleteComposition,
];

/// The life of a claim that imports its infrastructure, moves, and is deleted under `Approve`.
pub const IMPORTED: &[Phase] = &[
    Serve,
    Import,
    ApproveImport,
    ConsentToMove,
    Move,
    DeleteOldClaim,
    DeleteUnderApprove,
    ApproveDeletion,
];

/// The objects of one lifecycle.
pub struct Lifecycle {
    pub env: TestEnv,
    pub claim: Object,
    /// The claim that `claim` has taken over.
    pub old_claim: Option<Object>,
    pub import: Option<Object>,
    pub composition: Object,
    packages: Vec<Object>,
}

impl Lifecycle {
    /// Sets up two stages, or only the first for an import. `network` applies every plan. `database`
    /// needs approval for all but an update in place, and has a sensitive input that the edit changes.
    pub fn new(name: &str, phases: &[Phase]) -> Self {
        let mut env = TestEnv::without_lock(name).with_runner_roles();
        env.spec["autoApprove"] = "plan.add + plan.destroy == 0".into();
        let stages = &mut env.spec["stages"];
        stages[0]["autoApprove"] = true.into();
        stages[1]["vars"]["token"] =
            "{{ stages.network.outputs.token }}-{{ claim.spec.size }}".into();
        let import = phases.contains(&Import).then(|| {
            drop_database(&mut env);
            env.spec["deletionPolicy"] = "Approve".into();
            let group = format!("{name}.example.com");
            Object::apply(&json!({
                "apiVersion": "claimform.dev/v1alpha1", "kind": "ClaimImport", "metadata": {"name": name},
                "spec": {
                    "claim": {"group": group, "kind": "Store", "namespace": name, "name": "orders"},
                    "resources": [{"address": "terraform_data.this[\"network\"]", "id": "theirs"}],
                },
            }))
        });
        let api_version = env.spec["claim"]["apiVersion"].as_str().unwrap();
        Self {
            claim: Object::at(api_version, "Store", Some(name), "orders"),
            old_claim: None,
            import,
            composition: Object::of(&env.composition_named(name)),
            packages: vec![env.package()],
            env,
        }
    }

    /// Does what a user does to start this phase.
    pub fn begin(&mut self, phase: Phase) {
        let env = &mut self.env;
        match phase {
            Serve => drop(env.apply_composition()),
            Create | Import => drop(env.claim("orders", json!({}))),
            Edit => drop(self.claim.patch(json!({"spec": {"size": 30}}))),
            Replace => drop(self.claim.patch(json!({"spec": {"engine": "mysql"}}))),
            ApproveCreation | ApproveReplacement | ApproveDrop | ApproveImport => {
                let approval = env.approval("approval", &self.claim.until_plan());
                Object::of(&approval).delete();
                Object::apply(&approval);
            }
            RollOut => {
                let package = format!("{}-next", env.name);
                self.packages.push(add_package(&package, json!({})));
                let stages = env.spec["stages"].as_array_mut().unwrap();
                let vars = json!({"journal": stages[0]["vars"]["journal"], "size": 1});
                stages.push(json!({
                    "name": "replica", "package": package, "module": "database", "vars": vars,
                    "autoApprove": true,
                }));
                env.apply_composition();
            }
            DropStage => {
                drop_database(env);
                env.apply_composition();
            }
            ConsentToMove => self.claim.annotate("claimform.dev/moved-to", "orders-new"),
            Move => {
                let mut new = env.claim_manifest("orders-new", json!({}));
                new["metadata"]["annotations"] = json!({"claimform.dev/moved-from": "orders"});
                self.old_claim = Some(std::mem::replace(&mut self.claim, Object::apply(&new)));
            }
            DeleteOldClaim => self.old_claim.iter().for_each(Object::delete),
            DeleteUnderApprove => {
                self.claim.annotate("claimform.dev/moved-from", Value::Null);
                self.claim.delete();
            }
            ApproveDeletion => {
                let record = env.records().remove(0);
                let status = &record["status"]["claim"]["claimform"];
                let plan = &status["stages"][0]["plan"];
                // The proxy shows this controller only objects that have the lifecycle's name.
                let mut approval = env.approval(&env.name, plan);
                approval["metadata"]["namespace"] = status["reviewNamespace"].clone();
                approval["spec"]["claimRef"] = json!({
                    "apiVersion": record["apiVersion"], "kind": record["kind"], "name": record["metadata"]["name"],
                });
                Object::apply(&approval);
            }
            Delete => self.claim.delete(),
            DeleteComposition => {
                self.composition.delete();
                self.packages.iter().for_each(Object::delete);
            }
        }
    }

    /// Returns an error that says what is still under way, unless the phase has ended.
    pub fn has_ended(&self, phase: Phase) -> Result<(), String> {
        if phase == DeleteComposition {
            let mut all = self.packages.iter().chain([&self.composition]);
            return all.try_for_each(|object| expect(&json!(object.find()), Value::is_null));
        }
        let reason = match phase {
            Serve | Delete | DeleteUnderApprove | ApproveDeletion => None,
            Create | Replace | DropStage | Import => Some("AwaitingApproval"),
            _ => Some("Ready"),
        };
        let claim = json!(self.claim.find());
        expect(&claim, |claim| match reason {
            Some(reason) => is_current(claim, "Ready", reason),
            None => claim.is_null(),
        })?;
        self.has_moved_or_gone(phase, &claim)?;
        expect(&self.composition.get(), |composition| {
            let status = &composition["status"];
            let rollout = if phase == DropStage {
                "Blocked"
            } else {
                "Complete"
            };
            is_current(composition, "RolledOut", rollout)
                && status["claims"]["total"] == u8::from(reason.is_some())
                && status["claims"]["ready"] == u8::from(reason == Some("Ready"))
                && status["claims"]["waiting"] == u8::from(reason == Some("AwaitingApproval"))
                && (claim.is_null()
                    || claim["status"]["claimform"]["revision"] == status["revision"])
        })?;
        let terraforms = self.env.terraforms();
        terraforms
            .iter()
            .try_for_each(|it| expect(it, is_at_rest))?;
        let inputs = self.env.input_secrets().len();
        (inputs <= 1)
            .then_some(())
            .ok_or(format!("{inputs} Secrets of inputs"))
    }

    /// Does the same for what only a move, an import or a deletion under `Approve` has to do.
    fn has_moved_or_gone(&self, phase: Phase, claim: &Value) -> Result<(), String> {
        let found = |object: &Option<Object>| json!(object.as_ref().and_then(Object::find));
        let record = || json!(self.env.records().pop());
        match phase {
            ApproveImport => expect(&found(&self.import), |it| it["status"]["used"] == true),
            ConsentToMove => expect(claim, |it| {
                it["status"]["claimform"]["movingTo"].is_string()
            }),
            Move => expect(&found(&self.old_claim), |it| {
                is_current(it, "Ready", "Moved")
            }),
            DeleteOldClaim => expect(&found(&self.old_claim), Value::is_null),
            DeleteUnderApprove => expect(&record(), |it| {
                it["status"]["claim"]["claimform"]["stages"][0]["plan"]["id"].is_string()
            }),
            ApproveDeletion => expect(&record(), Value::is_null),
            _ => Ok(()),
        }
    }

    /// Asserts that the right resources were created and destroyed up to this phase. The fault-free
    /// lifecycle must be right, since all others are compared with it.
    #[track_caller]
    pub fn assert_journal(&self, phases_so_far: &[Phase]) {
        let journal = [
            (Create, "create network"),
            (ApproveCreation, "create database"),
            (ApproveReplacement, "destroy database"),
            (ApproveReplacement, "create database"),
            (RollOut, "create database"),
            (ApproveDrop, "destroy database"),
            (Delete, "destroy database"),
            (Delete, "destroy network"),
            (ApproveDeletion, "destroy network"),
        ];
        let so_far = journal
            .iter()
            .filter(|(when, _)| phases_so_far.contains(when));
        assert_eq!(
            self.env.journal(),
            so_far.map(|(_, line)| *line).collect::<Vec<_>>()
        );
    }
}

/// Deletes the claims' CRD. No controller removes it, and each one would slow the lifecycles that
/// follow.
impl Drop for Lifecycle {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.env.crd().delete();
        }
    }
}

fn drop_database(env: &mut TestEnv) {
    env.spec["stages"].as_array_mut().unwrap().remove(1);
    env.spec["status"] = json!({"mtu": "$.stages.network.outputs.mtu"});
    env.spec["connectionSecret"]["data"] = json!({"token": "{{ stages.network.outputs.token }}"});
}

fn is_current(object: &Value, kind: &str, reason: &str) -> bool {
    let condition = condition(object, kind);
    condition["reason"] == reason
        && condition["observedGeneration"] == object["metadata"]["generation"]
}

fn is_at_rest(terraform: &Value) -> bool {
    let status = &terraform["status"];
    let has_outputs = condition(terraform, "Ready")["reason"] == "TerraformOutputsWritten";
    let has_run_its_tasks = status["phase"] == "completed"
        && status["stage"]["generation"] == terraform["metadata"]["generation"];
    is_planned(terraform)
        && (has_outputs || has_run_its_tasks || status["plan"]["pending"].is_string())
}

fn expect(object: &Value, holds: impl Fn(&Value) -> bool) -> Result<(), String> {
    let (kind, name) = (&object["kind"], &object["metadata"]["name"]);
    (holds(object).then_some(())).ok_or_else(|| format!("{kind} {name}: {:#}", object["status"]))
}
