//! Tests runner pods that end in the middle of an apply. Each test follows the remedy in the claim's
//! message, and checks that the resource which the apply had made never exists twice.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use serde_json::json;

use crate::node::{follow_remedy, restart_tofu_controller, shell};
use crate::support::{Object, TestEnv, assert_mentions, condition, eventually};

/// What the module `interruptible` has done to the outside world.
#[derive(Default)]
struct Cloud {
    servers: usize,
    /// The first request to wait. It is never answered, so the first apply cannot end by itself.
    held: Option<TcpStream>,
}

impl Cloud {
    fn serve(&mut self, mut stream: TcpStream) {
        let mut request = String::new();
        BufReader::new(&stream).read_line(&mut request).unwrap();
        if request == "create\n" {
            self.servers += 1;
        } else if self.held.is_none() {
            self.held = Some(stream);
            return;
        }
        stream.write_all(b"done\n").unwrap();
    }
}

/// A claim whose first apply has made a server, and has not saved its state.
struct Apply {
    env: TestEnv,
    claim: Object,
    runner: Object,
    cloud: Arc<Mutex<Cloud>>,
}

impl Apply {
    fn start(env: TestEnv) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let cloud = Arc::new(Mutex::new(Cloud::default()));
        let served = Arc::clone(&cloud);
        thread::spawn(move || {
            for stream in listener.incoming() {
                served.lock().serve(stream.unwrap());
            }
        });
        let env = env.with_module("interruptible", &json!({"port": port}));
        env.serve();
        let claim = env.claim("orders", json!({}));
        eventually("the apply under way", || {
            let is_held = cloud.lock().held.is_some();
            is_held
                .then_some(())
                .ok_or_else(|| claim.get()["status"].take())
        });
        let runner = env.runner("interruptible");
        Self {
            env,
            claim,
            runner,
            cloud,
        }
    }

    /// Releases the lock that the apply left, with the command that the claim gives.
    fn unlock(&self) {
        let message = self.claim.message_of("StateLocked");
        follow_remedy(&message, "");
    }

    /// Deletes the server that the state does not list, as the claim advises, and approves the plan.
    fn clean_up_and_approve(&self) {
        let message = self.claim.message_of("AwaitingApproval");
        assert_mentions(&message, &["without saving its state"]);
        assert_eq!(std::mem::take(&mut self.cloud.lock().servers), 1);
        self.approve();
    }

    fn approve(&self) {
        let message = self.claim.message_of("AwaitingApproval");
        let plan = &self.claim.until_plan()["id"];
        follow_remedy(&message, &format!("--plan {plan}"));
        self.claim.until_ready();
        assert_eq!(self.cloud.lock().servers, 1);
    }
}

#[test]
fn a_drained_runner_saves_its_state() {
    let apply = Apply::start(TestEnv::new("drained"));
    let (namespace, name) = (&apply.env.runners, &apply.runner.name);
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
    let path = format!("/api/v1/namespaces/{namespace}/pods/{name}/eviction");
    shell(&format!(
        "echo '{eviction}' | kubectl create --raw {path} -f -"
    ));

    let replacement = json!({"address": "terraform_data.slow", "action": "replace"});
    assert_eq!(apply.claim.until_plan()["resources"], json!([replacement]));
    apply.approve();
}

#[test]
fn a_killed_runner_leaves_a_lock() {
    let apply = Apply::start(TestEnv::new("killed"));
    apply.runner.suffer("kill");
    apply.unlock();
    apply.clean_up_and_approve();
}

/// These cases share one test, because no other test can run while tofu-controller restarts.
#[test]
fn a_lost_or_evicted_runner_needs_a_restart_of_tofu_controller() {
    let lost = Apply::start(TestEnv::exclusive("lost"));
    let evicted = Apply::start(TestEnv::without_lock("evicted"));
    let gone = Apply::start(TestEnv::without_lock("gone").with_auto_approve());
    lost.runner.suffer("lose");
    evicted.runner.suffer("evict");
    gone.runner.suffer("lose");
    gone.runner.until("it lost", |pod| {
        condition(pod, "Ready")["status"] == "False"
    });
    gone.env.remove_pods();

    let cases = [
        (&lost, "is not ready"),
        (&evicted, "(Evicted)"),
        (&gone, "has gone"),
    ];
    for (apply, cause) in cases {
        let message = apply.claim.message_of("RunnerFailed");
        assert_mentions(&message, &[cause, "delete", "restart tofu-controller"]);
        apply.env.remove_pods();
    }
    restart_tofu_controller();
    for (apply, _) in cases {
        apply.unlock();
    }
    for (apply, _) in cases {
        apply.clean_up_and_approve();
    }
}
