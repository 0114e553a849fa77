//! Deploys claims with Helm, as an application's chart does.

use std::fs;
use std::process::Command;

use serde_json::Value;

use super::SANDBOX;

/// A Helm release, which need not be installed.
pub struct Release<'r> {
    pub namespace: &'r str,
    pub name: &'r str,
}

impl Release<'_> {
    /// Returns the command that installs or upgrades it with one manifest, and waits for that.
    pub fn upgrade(&self, manifest: &Value) -> Command {
        let Self { namespace, name } = self;
        let chart = SANDBOX.directory.join(format!("{namespace}-{name}-chart"));
        fs::create_dir_all(chart.join("templates")).unwrap();
        let about = "{apiVersion: v2, name: app, version: 1.0.0}";
        fs::write(chart.join("Chart.yaml"), about).unwrap();
        fs::write(chart.join("templates/claim.yaml"), format!("{manifest:#}")).unwrap();
        let mut helm = self.helm("upgrade --install");
        helm.arg(chart);
        helm
    }

    /// Returns the command that uninstalls it, and waits until its objects have gone.
    pub fn uninstall(&self) -> Command {
        self.helm("uninstall")
    }

    fn helm(&self, verb: &str) -> Command {
        let Self { namespace, name } = self;
        SANDBOX.line(&format!(
            "helm {verb} --wait --timeout=5m -n {namespace} {name}"
        ))
    }
}
