//! A controller that reaches the API server through a proxy, and can be killed.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Child;

use parking_lot::Mutex;
use serde_json::json;

use super::proxy::Proxy;
use crate::support::{SANDBOX, eventually, free_address, readiness};

/// Takes the place of the shared controller while it lives, so it needs a `Scene::alone`. It holds
/// no Lease, which after a kill would have to run out.
pub struct Controller {
    kubeconfig: PathBuf,
    process: Mutex<Option<(Child, SocketAddr)>>,
}

impl Controller {
    /// Returns once it is ready.
    pub fn behind(proxy: &Proxy) -> Self {
        let controller = Self::stopped(proxy);
        controller.start();
        controller.until_ready();
        controller
    }

    pub fn stopped(proxy: &Proxy) -> Self {
        SANDBOX.retire_controller();
        let kubeconfig = SANDBOX
            .directory
            .join(format!("proxy-{}.kubeconfig", proxy.address.port()));
        let server = format!("http://{}", proxy.address);
        let config = json!({
            "clusters": [{"name": "proxy", "cluster": {"server": server}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
            "current-context": "proxy",
        });
        fs::write(&kubeconfig, config.to_string()).unwrap();
        Self {
            kubeconfig,
            process: Mutex::default(),
        }
    }

    /// Does nothing if it has been started, and does not wait.
    pub fn start(&self) {
        self.process.lock().get_or_insert_with(|| {
            let address = free_address();
            let mut args = SANDBOX.controller_args(address);
            args.push("--no-leader-election".to_owned());
            let child = SANDBOX.spawn_controller(&args, &self.kubeconfig, "KILL");
            (child, address)
        });
    }

    #[track_caller]
    pub fn until_ready(&self) {
        eventually("the controller ready", || {
            let address = self.process.lock().as_ref().map(|(_, address)| *address);
            readiness(address.ok_or(std::io::Error::other("it is not started"))?)
        });
    }

    /// Returns once SIGKILL has ended it.
    pub fn kill(&self) {
        let mut process = self.process.lock();
        if let Some((mut child, _)) = process.take() {
            // Waiting closes its standard input first.
            child.wait().unwrap();
        }
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.kill();
        SANDBOX.reinstate_controller();
    }
}
