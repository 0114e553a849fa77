//! Lays out the directory of one run: the package, its backend, its files and its variables.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};
use std::{env, fs};

use k8s_openapi::ByteString;
use serde_json::Value;

use super::object::Object;
use super::process::Tofu;
use super::spec::{Location, Source, SourceKind, Spec};
use crate::api::JsonMap;
use crate::engine::job::Package;
use crate::engine::runner::{BACKEND_FILE, VARS_FILE};
use crate::engine::settings::refused_env;
use crate::package::{self, Reference};
use crate::wrapper::Error;

const DOCKER_CONFIG_KEY: &str = ".dockerconfigjson";
const INCOMPLETE: &str = "The stage's inputs are incomplete";

/// Lays the directory out, and returns OpenTofu in it.
///
/// It is in the pod's own temporary directory, so that no secret stays on the volume. It has the path
/// that tofu-controller would give it, since a module can put that into its state.
pub async fn prepare(
    object: &Object,
    package: &Package,
    spec: &Spec,
    volume: &Path,
) -> Result<Tofu, Error> {
    for (name, _) in env::vars_os() {
        if let Some(problem) = refused_env(&name.to_string_lossy(), true) {
            return Err(Error::new(
                "The runner's environment is not allowed",
                problem,
            ));
        }
    }
    let root = env::temp_dir().join(format!("{}-{}", object.namespace, object.name));
    let (module, home) = (inside(&root, &spec.path)?, env::temp_dir().join("home"));
    object
        .stop
        .or(Box::pin(pull(object, package, volume, &root)))
        .await??;
    fs::create_dir_all(&home)?;
    fs::write(
        module.join(BACKEND_FILE),
        spec.backend(&object.namespace, &object.name),
    )?;

    let mut secrets = BTreeMap::new();
    for mapping in &spec.file_mappings {
        let (name, key) = (&mapping.secret_ref.name, &mapping.secret_ref.key);
        if !secrets.contains_key(name) {
            secrets.insert(
                name,
                entries(object, SourceKind::Secret, name, false).await?,
            );
        }
        let content = secrets.get(name).and_then(|it| it.get(key));
        let content = content.ok_or_else(|| {
            Error::new(INCOMPLETE, format!("The Secret {name} has no key {key}."))
        })?;
        let base = match mapping.location {
            Location::Home => &home,
            Location::Workspace => &module,
        };
        write_private(&inside(base, &mapping.path)?, &content.0)?;
    }
    let mut variables: JsonMap = spec
        .vars
        .iter()
        .map(|it| (it.name.clone(), it.value.clone()))
        .collect();
    let sourced = values(object, &spec.vars_from).await?.into_iter();
    variables.extend(sourced.map(|(name, text)| (name, text.into())));
    write_private(
        &module.join(VARS_FILE),
        Value::from(variables).to_string().as_bytes(),
    )?;

    let mut env = Vec::new();
    if let Some(secret) = &spec.cli_config_secret_ref {
        let mut entries = entries(object, SourceKind::Secret, &secret.name, false).await?;
        let (_, config) = entries
            .pop_first()
            .filter(|_| entries.is_empty())
            .ok_or_else(|| {
                Error::new(
                    INCOMPLETE,
                    format!("The Secret {} must have exactly one key.", secret.name),
                )
            })?;
        write_private(&home.join("cli.tfrc"), &config.0)?;
        env.push(("TF_CLI_CONFIG_FILE", home.join("cli.tfrc").into()));
    }
    let mut given = spec.runner_pod_template["spec"]["env"]
        .as_array()
        .into_iter()
        .flatten();
    if !given.any(|it| it["name"] == "HOME") {
        env.push(("HOME", home.into()));
    }
    Ok(Tofu {
        directory: module,
        env,
    })
}

async fn pull(object: &Object, package: &Package, volume: &Path, root: &Path) -> Result<(), Error> {
    const FAILED: &str = "The package cannot be pulled or verified";
    let reference = Reference::parse(&package.reference).map_err(|it| Error::new(FAILED, it))?;
    let mut login = None;
    if let Some(name) = &package.secret {
        login = entries(object, SourceKind::Secret, name, true)
            .await?
            .remove(DOCKER_CONFIG_KEY);
    }
    let login = login.as_ref().map(|it| it.0.as_slice());
    let pulled = package::extract(&reference, package.insecure, login, volume, root);
    pulled.await.map_err(|it| Error::new(FAILED, it))
}

/// Returns the names and the text of the entries that these sources select, in order. A key that a
/// Secret lacks is empty, and one that a ConfigMap lacks is left out, as on tofu-controller.
pub async fn values(object: &Object, sources: &[Source]) -> Result<Vec<(String, String)>, Error> {
    let mut values = Vec::new();
    for source in sources {
        let entries = entries(object, source.kind, &source.name, source.optional).await?;
        let all = || entries.keys().cloned().collect();
        for selection in source.keys.clone().unwrap_or_else(all) {
            let (key, name) = selection
                .split_once(':')
                .unwrap_or((&selection, &selection));
            let text = entries
                .get(key)
                .map(|it| String::from_utf8_lossy(&it.0).into_owned());
            let text = text.or_else(|| (source.kind == SourceKind::Secret).then(String::new));
            values.extend(text.map(|text| (name.to_owned(), text)));
        }
    }
    Ok(values)
}

async fn entries(
    object: &Object,
    kind: SourceKind,
    name: &str,
    is_optional: bool,
) -> Result<BTreeMap<String, ByteString>, Error> {
    let found = object
        .secrets
        .entries(kind == SourceKind::Secret, name)
        .await?;
    found
        .or_else(|| is_optional.then(BTreeMap::new))
        .ok_or_else(|| {
            Error::new(
                INCOMPLETE,
                format!("{kind:?} {}/{name} does not exist.", object.namespace),
            )
        })
}

/// Returns the path from `base`, even if it starts with `/`. Fails if it would lead out of that.
fn inside(base: &Path, path: &str) -> Result<PathBuf, Error> {
    let mut joined = base.to_owned();
    for component in Path::new(path).components() {
        match component {
            Component::Normal(name) => joined.push(name),
            Component::ParentDir => {
                return Err(Error::new("A path leads out of its directory", path));
            }
            Component::CurDir | Component::RootDir | Component::Prefix(_) => {}
        }
    }
    Ok(joined)
}

fn write_private(path: &Path, content: &[u8]) -> Result<(), Error> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    let mut options = fs::File::options();
    options.write(true).create(true).truncate(true).mode(0o600);
    Ok(options.open(path)?.write_all(content)?)
}
