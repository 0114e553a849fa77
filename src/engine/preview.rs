//! The objects that plan one stage for a preview.
//!
//! They are in a namespace of their own and work on a copy of the state, because a runner in the
//! live namespace may write every Secret there. They carry none of the claim's labels, so nothing
//! takes them for the claim's. They are found again by [`name_in`].

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::stage::inputs::inputs_name;
use super::stage::state::{state_name, workspace};
use super::stage::wrapper::Additions;
use super::tofu_controller::source_manifest;
use crate::api::ModulePackage;
use crate::base::identity::hash;
use crate::engine::desired::DesiredStage;
use crate::engine::mode::Mode;
use crate::objects::{Key, Kind, Write};

const NAME_PREFIX: &str = "claimform-preview-";
/// No claim can give a live object a name with this many letters and digits after the prefix.
const NAME_HASH_LENGTH: usize = 20;

/// The settings that would reach outside a preview, or keep something after it.
const DROPPED_SETTINGS: &[&str] = &[
    "alwaysCleanupRunnerPod",
    "branchPlanner",
    "enableInventory",
    "healthChecks",
    "tfstate",
    "webhooks",
];

/// Returns a name for the objects of one plan, or for a source, that is unique to these parts.
pub fn new_name(parts: &[&str]) -> String {
    let first = hash(parts);
    let letters = format!("{first}{}", hash(&[&first]));
    format!("{NAME_PREFIX}{letters:.NAME_HASH_LENGTH$}")
}

/// Returns the [`new_name`] within an object's name, if it has one. Every object that is made for a
/// preview has one, including the state, the lock and the plans that its runner writes.
pub fn name_in(object: &str) -> Option<&str> {
    let start = object.find(NAME_PREFIX)?;
    let name = object.get(start..start + NAME_PREFIX.len() + NAME_HASH_LENGTH)?;
    let mut letters = name.strip_prefix(NAME_PREFIX)?.chars();
    letters.all(|c| c.is_ascii_alphanumeric()).then_some(name)
}

/// Returns the write that creates a source of the package under this key.
pub fn create_source(package: &ModulePackage, key: Key) -> Write {
    let mut manifest = source_manifest(package, &key.namespace);
    manifest["metadata"] = json!({"namespace": key.namespace, "name": key.name});
    Write::create(key, manifest)
}

/// One stage, set up to be planned in a preview.
pub struct PreviewStage {
    /// The stage with the preview's namespace, name, source and state.
    pub stage: DesiredStage,
    /// The Secret that holds the live state, if that must be copied.
    pub live_state: Option<Key>,
}

impl PreviewStage {
    /// Sets up a `live` stage to run as the object with this key, from the named source. `has_state`
    /// says whether it is known to have a state. Fails with the reason if it cannot be previewed.
    pub fn new(
        live: &DesiredStage,
        object: Key,
        source: &str,
        has_state: bool,
    ) -> Result<Self, &'static str> {
        if !live.state().saves_plans() {
            return Err("tofu-controller saves no plan with `cloud` or `backendConfig.disable`");
        }
        let mut stage = DesiredStage {
            namespace: object.namespace,
            name: object.name,
            source: source.to_owned(),
            mode: Mode::PlanOnly,
            has_outputs: false,
            ..live.clone()
        };
        let settings = &mut stage.settings;
        settings.retain(|field, _| !DROPPED_SETTINGS.contains(&field.as_str()));
        // One run is enough, whether it succeeds or fails.
        for field in ["interval", "retryInterval"] {
            settings.insert(field.to_owned(), "24h".into());
        }
        let backend = live.settings.get("backendConfig").unwrap_or(&Value::Null);
        let is_custom = backend["customConfiguration"].is_string();
        if is_custom && has_state {
            // Its state is read where it is, with no lock, and with the preview's own credentials.
            return Ok(Self {
                stage,
                live_state: None,
            });
        }
        if is_custom && live.mode == Mode::PlanOnly {
            return Err("a plan would create the state that it observes, if that does not exist");
        }
        let mut own = json!({"secretSuffix": stage.name, "inClusterConfig": true});
        if !is_custom && backend["configPath"].is_string() {
            own = json!({"secretSuffix": stage.name, "configPath": backend["configPath"]});
        }
        settings.insert("backendConfig".to_owned(), own);
        // These could name the live state again.
        settings.remove("backendConfigsFrom");
        let suffix = backend["secretSuffix"].as_str().unwrap_or(&live.name);
        let live_state = Kind::Secret.key(&live.namespace, &state_name(&live.settings, suffix));
        Ok(Self {
            stage,
            live_state: (!is_custom).then_some(live_state),
        })
    }

    /// Returns the writes that start the plan. `copied` is the Secret at `live_state`, if it exists.
    pub fn writes(
        &self,
        copied: Option<&Secret>,
        destroys: bool,
        wrapper_image: Option<&str>,
        now: Timestamp,
    ) -> Vec<Write> {
        let stage = &self.stage;
        let metadata = |name: &str| json!({"namespace": stage.namespace, "name": name});
        let create =
            |name: &str, secret| Write::create(Kind::Secret.key(&stage.namespace, name), secret);
        let mut writes = Vec::new();
        if let Some(copied) = copied {
            let name = state_name(&stage.settings, &stage.name);
            let mut copy = json!({"metadata": metadata(&name), "data": copied.data});
            // OpenTofu's backend finds its workspaces by these labels.
            copy["metadata"]["labels"] = json!({
                "app.kubernetes.io/managed-by": "terraform",
                "tfstate": "true",
                "tfstateSecretSuffix": stage.name,
                "tfstateWorkspace": workspace(&stage.settings),
            });
            writes.push(create(&name, copy));
        }
        let inputs = stage
            .inputs()
            .map(|data| (inputs_name(&stage.name, 1), data));
        if let Some((name, data)) = &inputs {
            writes.push(create(
                name,
                json!({"metadata": metadata(name), "data": data}),
            ));
        }
        let mut planned = stage.clone();
        if destroys {
            planned.settings.remove("targets");
            planned.settings.insert("destroy".to_owned(), true.into());
        }
        let mut manifest = planned.terraform(
            inputs.as_ref().map(|(name, _)| name.as_str()),
            Mode::PlanOnly,
        );
        manifest["metadata"] = metadata(&stage.name);
        let wrapper = wrapper_image.map(|image| stage.wrapper(image, None).without_owner());
        writes.push(stage.write(
            None,
            manifest,
            &Additions {
                wrapper,
                unlists_state: false,
            },
            now,
        ));
        writes
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::sync::Arc;

    use super::*;
    use crate::api::{Engine, ModulePackageSpec};
    use crate::base::identity::{ClaimKey, Identity};
    use crate::engine::owner::Owner;

    fn identity(name: &str) -> Identity {
        Identity::new(
            "local",
            ClaimKey::parse(&format!("Store.example.com/shop/{name}")).unwrap(),
        )
    }

    /// Returns the Secret that is copied and all that is written, for a stage with these settings.
    fn previewed(settings: Value, has_state: bool) -> (Option<String>, Vec<Value>) {
        let live = DesiredStage {
            owner: Owner {
                identity: identity("orders"),
                composition: "store".to_owned(),
            },
            stage: "db".to_owned(),
            shown_stage: "db".to_owned(),
            mode: Mode::AutoApply,
            adopted: false,
            engine: Engine::default(),
            package: Arc::new(ModulePackage::new("package", ModulePackageSpec::default())),
            namespace: "runners".to_owned(),
            name: "live".to_owned(),
            source: "package".to_owned(),
            module: ".".to_owned(),
            has_outputs: true,
            settings: serde_json::from_value(settings).unwrap(),
            plain_vars: crate::api::JsonMap::new(),
            sensitive_vars: crate::api::JsonMap::from_iter([("password".to_owned(), "p".into())]),
            var_files: Vec::new(),
            files: BTreeMap::new(),
        };
        let object = Kind::Terraform(live.engine).key("previews", &new_name(&["a"]));
        let stage = PreviewStage::new(&live, object, "source", has_state).unwrap();
        let copied = stage.live_state.as_ref().map(|_| Secret::default());
        let writes = stage.writes(copied.as_ref(), false, Some("image"), Timestamp::UNIX_EPOCH);
        for write in &writes {
            assert_eq!(write.key.namespace, "previews");
            assert!(name_in(&write.key.name).is_some(), "{}", write.key);
            assert!(
                !write.body.to_string().contains(identity("orders").id()),
                "{}",
                write.body
            );
        }
        let bodies = writes.into_iter().map(|it| it.body).collect();
        (stage.live_state.map(|it| it.to_string()), bodies)
    }

    #[test]
    fn a_preview_plans_on_a_copy_and_can_reach_nothing_live() {
        let settings = json!({
            "workspace": "blue",
            "backendConfig": {"secretSuffix": "mine", "inClusterConfig": true},
            "backendConfigsFrom": [{"kind": "Secret", "name": "backend"}],
            "tfstate": {"forceUnlock": "auto"},
            "webhooks": [{}],
        });
        let (copied, bodies) = previewed(settings, true);
        assert_eq!(copied.unwrap(), "Secret runners/tfstate-blue-mine");
        let (spec, name) = (&bodies[2]["spec"], new_name(&["a"]));
        assert_eq!(
            bodies[0]["metadata"]["name"],
            format!("tfstate-blue-{name}")
        );
        assert_eq!(spec["backendConfig"]["secretSuffix"], name);
        assert_eq!(
            (&spec["planOnly"], &spec["plan"]["lock"]),
            (&json!(true), &json!(false))
        );
        for field in [
            "backendConfigsFrom",
            "tfstate",
            "webhooks",
            "writeOutputsToSecret",
        ] {
            assert_eq!(spec[field], Value::Null, "{field}");
        }
    }

    #[test]
    fn another_backend_is_used_only_if_the_stage_has_a_state_in_it() {
        let backend = json!({"customConfiguration": "backend \"s3\" {}"});
        let used = |has_state| {
            let (copied, bodies) = previewed(json!({"backendConfig": backend}), has_state);
            assert_eq!(copied, None);
            bodies[1]["spec"]["backendConfig"].clone()
        };
        assert_eq!(used(true), backend);
        assert_eq!(
            used(false),
            json!({"secretSuffix": new_name(&["a"]), "inClusterConfig": true})
        );
    }

    #[test]
    fn no_claim_can_name_a_live_object_as_a_preview_does() {
        let name = new_name(&["a"]);
        assert_eq!(
            name_in(&format!("lock-tfstate-default-{name}")),
            Some(name.as_str())
        );
        for (claim, stage) in [("claimform", "preview"), (name.as_str(), "db")] {
            let object = identity(claim).stage_object(stage);
            assert_eq!(
                name_in(&format!("tfstate-default-{object}-outputs")),
                None,
                "{object}"
            );
        }
    }
}
