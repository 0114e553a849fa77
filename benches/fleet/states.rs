//! Measures how long one `tofu init` takes in a namespace with many states, by the states' label.

use std::process::Command;
use std::time::Instant;

use serde_json::json;

use crate::cluster::RUNNERS;
use crate::report::spread;
use crate::sandbox::Sandbox;

const STATE_BYTES: usize = 20_000;
const REPEATS: usize = 7;

/// Prints the figures.
pub async fn measure() {
    let sandbox = Sandbox::start("states").await;
    let module = sandbox.directory.join("module");
    std::fs::create_dir_all(&module).unwrap();
    let kubeconfig = sandbox.directory.join("kubeconfig");
    let backend = json!({"secret_suffix": "own", "namespace": RUNNERS, "config_path": kubeconfig});
    let code = json!({"terraform": {"backend": {"kubernetes": backend}}});
    std::fs::write(module.join("main.tf.json"), code.to_string()).unwrap();
    let init = |_| {
        let (mut shell, start) = (Command::new("sh"), Instant::now());
        let line = ". ../env && rm -rf .terraform && tofu init >/dev/null";
        assert!(
            shell
                .args(["-c", line])
                .current_dir(&module)
                .status()
                .unwrap()
                .success()
        );
        start.elapsed().as_secs_f64()
    };
    for states in [0, 100, 1000] {
        for label in ["true", "claimform"] {
            for number in 0..states {
                let name = format!("tfstate-default-other-{number}");
                let state = json!({
                    "apiVersion": "v1", "kind": "Secret",
                    "metadata": {"namespace": RUNNERS, "name": name, "labels": {"tfstate": label}},
                    "stringData": {"tfstate": "x".repeat(STATE_BYTES)},
                });
                sandbox.admin.apply(&state).await;
            }
            let seconds = spread((0..REPEATS).map(init), 2);
            println!("Seconds for an init among {states} states with tfstate={label}: {seconds}");
        }
    }
}
