//! Copies a state that `claimform adopt` has prepared into the stage's backend, once.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;

use flate2::read::GzDecoder;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::error::Error;
use super::tofu::{self, Tofu};
use crate::api::JsonMap;
use crate::engine::wrapper::{ADOPTED_LINEAGE_PREFIX, ADOPTED_STATE_FILE};

/// The module under which the stage's own resources are kept. No configuration has it, so the next
/// plan offers to destroy them.
const REPLACED: &str = "module.claimform_replaced";

/// A Terraform state, as far as it is looked at.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct State {
    lineage: String,
    resources: Vec<Value>,
    #[serde(flatten)]
    rest: JsonMap,
}

/// Saves the state to adopt, if there is one and the backend does not descend from it yet.
pub async fn save(tofu: &mut Tofu) -> Result<(), Error> {
    if !Path::new(ADOPTED_STATE_FILE).exists() {
        return Ok(());
    }
    // A parser's own message could quote a value.
    let text = BufReader::new(GzDecoder::new(File::open(ADOPTED_STATE_FILE)?));
    let adopted = serde_json::from_reader(text).ok();
    let adopted = adopted
        .filter(|it: &State| it.lineage.starts_with(ADOPTED_LINEAGE_PREFIX))
        .ok_or_else(|| failed("Its Secret was not written by `claimform adopt`."))?;
    let current = pull()?;
    let is_first = current.lineage.is_empty();
    let Some(merged) = merge(adopted, current) else {
        return Ok(());
    };
    if is_first {
        // A backend such as S3 gives its very first state a lineage of its own.
        let empty = State {
            lineage: "empty".to_owned(),
            resources: Vec::new(),
            rest: merged.rest.clone(),
        };
        push(tofu, &empty).await?;
    }
    push(tofu, &merged).await?;
    // Otherwise the next plan would push it again, over whatever has been applied meanwhile.
    if pull()?.lineage != merged.lineage {
        return Err(failed("The backend does not keep its lineage."));
    }
    Ok(())
}

fn failed(detail: &str) -> Error {
    Error::new("The state cannot be adopted", detail)
}

fn pull() -> Result<State, Error> {
    match tofu::read(&["state", "pull"], None)?.trim_ascii() {
        [] => Ok(State::default()),
        text => serde_json::from_slice(text)
            .map_err(|_| failed("The stage's own state cannot be read.")),
    }
}

async fn push(tofu: &mut Tofu, state: &State) -> Result<(), Error> {
    let file = tempfile::NamedTempFile::new_in(".")?;
    fs::write(&file, serde_json::json!(state).to_string())?;
    let push = ["state", "push", "-force", "-no-color"].map(Path::new);
    match tofu.run(&[&push[..], &[file.path()]].concat()).await? {
        0 => Ok(()),
        _ => Err(failed("The backend refuses it.")),
    }
}

/// Returns the adopted state together with what the stage has built itself, so that no resource is
/// lost sight of. Returns `None` if the `current` state has come from this very one.
///
/// The resources of an earlier adoption are dropped. The controller allows a second one only if
/// nothing has been applied since the first, so those still belong to someone else.
fn merge(mut adopted: State, current: State) -> Option<State> {
    if current.lineage == adopted.lineage {
        return None;
    }
    let was_adopted = current.lineage.starts_with(ADOPTED_LINEAGE_PREFIX);
    let mut own = Vec::new();
    for mut resource in current.resources {
        let module = resource["module"].as_str().map(str::to_owned);
        let is_set_aside = module.as_ref().is_some_and(|it| it.starts_with(REPLACED));
        if resource["mode"] != "managed" || (was_adopted && !is_set_aside) {
            continue;
        }
        if !is_set_aside {
            resource["module"] = module
                .map_or(REPLACED.to_owned(), |it| format!("{REPLACED}.{it}"))
                .into();
        }
        // Some providers answer a create with the thing that exists, which must not be destroyed.
        let type_ = resource["type"].clone();
        if let Some(instances) = resource["instances"].as_array_mut() {
            instances.retain(|it| !has_instance(&adopted, &type_, &it["attributes"]["id"]));
            own.extend((!instances.is_empty()).then_some(resource));
        }
    }
    adopted.resources.extend(own);
    Some(adopted)
}

fn has_instance(state: &State, type_: &Value, id: &Value) -> bool {
    let alike = state.resources.iter().filter(|it| it["type"] == *type_);
    let mut instances = alike.filter_map(|it| it["instances"].as_array()).flatten();
    id.is_string() && instances.any(|it| it["attributes"]["id"] == *id)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn state(lineage: &str, resources: &[(&str, &str)]) -> State {
        let resource = |(module, id): &(&str, &str)| {
            let module = Some(module).filter(|it| !it.is_empty());
            let instances = json!([{"attributes": {"id": id}}]);
            json!({"module": module, "mode": "managed", "type": "t", "instances": instances})
        };
        State {
            lineage: lineage.to_owned(),
            resources: resources.iter().map(resource).collect(),
            ..State::default()
        }
    }

    #[test]
    fn what_the_stage_built_is_set_aside_unless_it_is_the_adopted_thing_itself() {
        let first = || state("claimform-adopted-1", &[("", "theirs")]);
        let own = state("own", &[("", "theirs"), ("module.a", "ours")]);
        let merged = merge(first(), own).unwrap();
        let aside = ("module.claimform_replaced.module.a", "ours");
        assert_eq!(
            merged.resources,
            state("", &[("", "theirs"), aside]).resources
        );
        assert!(merge(first(), state("claimform-adopted-1", &[])).is_none());

        let corrected = merge(state("claimform-adopted-2", &[("", "right")]), merged).unwrap();
        assert_eq!(
            corrected.resources,
            state("", &[("", "right"), aside]).resources
        );
    }
}
