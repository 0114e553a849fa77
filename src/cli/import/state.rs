//! Prepares a copy of a Terraform state for a stage to adopt. Nothing here does I/O.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::base::fault::Problem;
use crate::cli::terminal::escaped;

/// The version of the state's format since Terraform 0.12, which OpenTofu also writes.
const FORMAT: u64 = 4;
const MAX_MODULES_NAMED: usize = 10;

/// The flags that say where the resources are in the old state, and where they belong.
#[derive(clap::Args, Default)]
pub struct Prefixes {
    /// Take only the resources of this module, which are the stage's own
    #[arg(long, value_name = "module.NAME", value_parser = module_address)]
    pub strip_prefix: Option<String>,
    /// Put the resources into this module, which the stage's module calls
    #[arg(long, value_name = "module.NAME", value_parser = module_address)]
    add_prefix: Option<String>,
}

fn module_address(text: &str) -> Result<String, &'static str> {
    let address = text.trim_end_matches('.');
    let is_module = address.starts_with("module.")
        && crate::api::is_resource_address(&format!("{address}.type.name"));
    is_module
        .then(|| address.to_owned())
        .ok_or("write the address of a module, such as module.database or 'module.db[\"orders\"]'")
}

/// A state that is ready to be adopted. It has no `Debug`, since it holds secrets.
pub struct Copy {
    pub state: Value,
    /// The address of each managed resource in it.
    pub addresses: Vec<String>,
    /// How many managed resources of the old state are left out.
    pub left_out: usize,
}

impl Prefixes {
    /// Returns what an address in the old state becomes, or `None` if it is left out.
    fn translate(&self, address: &str) -> Option<String> {
        let rest = match &self.strip_prefix {
            Some(prefix) if address == prefix => "",
            Some(prefix) => address.strip_prefix(prefix)?.strip_prefix('.')?,
            None => address,
        };
        let parts = [
            self.add_prefix.as_deref(),
            Some(rest).filter(|it| !it.is_empty()),
        ];
        Some(parts.into_iter().flatten().collect::<Vec<_>>().join("."))
    }

    /// Does the same for the address of a provider or a dependency, which has no instance keys.
    fn translate_unkeyed(&self, address: &str) -> Option<String> {
        let [strip_prefix, add_prefix] =
            [&self.strip_prefix, &self.add_prefix].map(|it| it.as_deref().map(without_keys));
        Self {
            strip_prefix,
            add_prefix,
        }
        .translate(address)
    }

    /// Returns the copy of a state's text, under a new lineage. No error quotes the state's values.
    pub fn copy(&self, text: &str, lineage: &str) -> Result<Copy, Problem> {
        let mut old = parse(text)?;
        let all = old["resources"]
            .as_array_mut()
            .map(std::mem::take)
            .unwrap_or_default();
        let (mut resources, mut addresses, mut others) = (Vec::new(), Vec::new(), Vec::new());
        for mut resource in all.into_iter().filter(Value::is_object) {
            let text = |field: &str| resource[field].as_str().unwrap_or_default().to_owned();
            let (old_module, is_managed) = (text("module"), resource["mode"] == "managed");
            let Some(module) = self.translate(&old_module) else {
                others.extend(is_managed.then_some(old_module));
                continue;
            };
            let parts = [module.clone(), text("type"), text("name")];
            let address = parts.join(".").trim_start_matches('.').to_owned();
            addresses.extend(is_managed.then_some(address));
            self.rewrite(&mut resource, module);
            resources.push(resource);
        }
        if addresses.is_empty() {
            return Err(self.nothing_to_adopt(&others));
        }
        // The outputs of another root module would only be removed by the first plan.
        let is_same_root = self.strip_prefix.is_none() && self.add_prefix.is_none();
        let outputs = old.get("outputs").filter(|_| is_same_root);
        let state = json!({
            "version": FORMAT,
            "terraform_version": old["terraform_version"],
            "serial": 1,
            "lineage": lineage,
            "outputs": outputs.unwrap_or(&json!({})),
            "resources": resources,
        });
        Ok(Copy {
            state,
            addresses,
            left_out: others.len(),
        })
    }

    fn rewrite(&self, resource: &mut Value, module: String) {
        resource["module"] = module.into();
        // A provider of the root module stays there, wherever its resources go.
        if let Some(provider) = resource["provider"]
            .as_str()
            .filter(|it| it.starts_with("module."))
        {
            let outermost = || {
                provider
                    .find("provider[")
                    .and_then(|at| provider.get(at..))
                    .map(str::to_owned)
            };
            resource["provider"] = self.translate_unkeyed(provider).or_else(outermost).into();
        }
        for instance in resource["instances"].as_array_mut().into_iter().flatten() {
            if let Some(Value::Array(dependencies)) = instance.get_mut("dependencies") {
                let kept = dependencies
                    .iter()
                    .filter_map(|it| self.translate_unkeyed(it.as_str()?));
                *dependencies = kept.map(Value::from).collect();
            }
        }
    }

    fn nothing_to_adopt(&self, other_modules: &[String]) -> Problem {
        let modules: BTreeSet<_> = other_modules.iter().filter(|it| !it.is_empty()).collect();
        let named: Vec<_> = modules
            .iter()
            .take(MAX_MODULES_NAMED)
            .map(|it| escaped(it))
            .collect();
        match &self.strip_prefix {
            Some(prefix) if !other_modules.is_empty() => Problem::new(
                format!("the state has no resources in {prefix}"),
                if named.is_empty() {
                    "leave out --strip-prefix, since they are all in its root module".to_owned()
                } else {
                    format!("give --strip-prefix one of: {}", named.join(", "))
                },
            ),
            _ => Problem::new(
                "the state has no resources",
                "check its backend and its workspace",
            ),
        }
    }
}

fn parse(text: &str) -> Result<Value, Problem> {
    const PULL: &str = "give the output of `tofu state pull`";
    let state: Value = serde_json::from_str(text).map_err(|error| {
        Problem::new(
            format!("the state is not JSON, from line {}", error.line()),
            PULL,
        )
    })?;
    if state.get("encrypted_data").is_some() {
        return Err(Problem::new("the state is encrypted", PULL));
    }
    if state["version"] != FORMAT || !state["resources"].is_array() {
        let cause = "it is not a state of Terraform 0.12 or later, nor of OpenTofu";
        return Err(Problem::new(cause, PULL));
    }
    Ok(state)
}

/// Removes each `[KEY]` from a module's address. A key in quotes may hold brackets.
fn without_keys(address: &str) -> String {
    let key = regex::Regex::new(r#"\[([0-9]+|"([^"\\]|\\.)*")\]"#);
    key.map_or_else(
        |_| address.to_owned(),
        |it| it.replace_all(address, "").into_owned(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    const AWS: &str = r#"provider["registry.terraform.io/hashicorp/aws"]"#;

    fn state() -> String {
        let resource = |module: Option<&str>, name: &str, provider: String| {
            let dependencies = ["aws_vpc.main", "module.db.t.a", "module.db_old.t.a"];
            json!({
                "module": module, "mode": "managed", "type": "t", "name": name, "provider": provider,
                "instances": [{"attributes": {"password": "hunter2"}, "dependencies": dependencies}],
            })
        };
        let resources = [
            resource(None, "root", AWS.to_owned()),
            resource(Some(r#"module.db["a]"]"#), "a", AWS.to_owned()),
            resource(
                Some(r#"module.db["a]"].module.users"#),
                "b",
                format!("module.db.{AWS}"),
            ),
            resource(Some(r#"module.db["b"]"#), "c", AWS.to_owned()),
        ];
        json!({"version": 4, "serial": 90, "outputs": {"url": {}}, "resources": resources})
            .to_string()
    }

    fn prefixes(strip: Option<&str>, add: Option<&str>) -> Prefixes {
        let [strip_prefix, add_prefix] = [strip, add].map(|it| Some(module_address(it?).unwrap()));
        Prefixes {
            strip_prefix,
            add_prefix,
        }
    }

    #[test]
    fn one_module_is_taken_out_of_a_shared_state() {
        let copy = prefixes(Some(r#"module.db["a]"]"#), None)
            .copy(&state(), "new")
            .unwrap();
        assert_eq!(
            (copy.addresses.join(" "), copy.left_out),
            ("t.a module.users.t.b".into(), 2)
        );
        let nested = &copy.state["resources"][1];
        assert_eq!(nested["provider"], AWS);
        assert_eq!(nested["instances"][0]["dependencies"], json!(["t.a"]));
        assert_eq!(
            (&copy.state["outputs"], &copy.state["lineage"]),
            (&json!({}), &json!("new"))
        );
    }

    #[test]
    fn a_root_module_is_put_into_another_and_its_providers_stay() {
        let copy = prefixes(None, Some("module.this[0]."))
            .copy(&state(), "new")
            .unwrap();
        assert_eq!(
            (copy.addresses[0].as_str(), copy.left_out),
            ("module.this[0].t.root", 0)
        );
        let root = &copy.state["resources"][0];
        assert_eq!(root["provider"], AWS);
        assert_eq!(
            root["instances"][0]["dependencies"][0],
            "module.this.aws_vpc.main"
        );
        let same = Prefixes::default().copy(&state(), "new").unwrap();
        assert_eq!(same.state["outputs"], json!({"url": {}}));
    }

    #[test]
    fn what_is_no_usable_state_is_refused_without_being_quoted() {
        let refusal = |strip, text: &str| {
            prefixes(strip, None)
                .copy(text, "")
                .err()
                .unwrap()
                .to_string()
        };
        for (text, cause) in [
            (r#"{"password": hunter2}"#, "not JSON"),
            ("[1]", "not a state"),
            (r#"{"version": 3, "modules": []}"#, "not a state"),
            (r#"{"format_version": "1.0", "values": {}}"#, "not a state"),
            (r#"{"encrypted_data": "hunter2"}"#, "encrypted"),
            (r#"{"version": 4, "resources": [7]}"#, "no resources"),
        ] {
            let message = refusal(None, text);
            assert!(
                message.contains(cause) && !message.contains("hunter2"),
                "{message}"
            );
        }
        assert!(refusal(Some("module.db"), &state()).contains(r#"one of: module.db["a]"], "#));
    }
}
