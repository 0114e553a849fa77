//! Tests `claimform status` and `claimform approve`, run as a user with few rights.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Object, SANDBOX, TestEnv, assert_mentions, condition, eventually, stdout_of};

const ON_A_TERMINAL: &str =
    "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))";

/// A user who may read one kind in one namespace, which is also the namespace of the user's
/// context.
struct User<'s> {
    env: &'s TestEnv,
    kubeconfig: String,
}

impl<'s> User<'s> {
    fn of(env: &'s TestEnv) -> Self {
        let kubeconfig = SANDBOX.kubeconfig_as(&env.name, &env.name);
        let user = Self { env, kubeconfig };
        for verb in ["get", "list", "watch"] {
            user.allow(verb, &env.crd().name);
        }
        eventually("the kind in discovery", || match user.run("status KIND") {
            (0, _) => Ok(()),
            (_, said) => Err(said),
        });
        user
    }

    fn allow(&self, verb: &str, resource: &str) {
        let user = &self.env.name;
        let kubectl = |line: String| {
            let mut command = SANDBOX.command("kubectl");
            command.args(line.split(' ')).args(["-n", user]);
            command
        };
        let (plural, group) = resource.split_once('.').unwrap();
        let role = format!("{verb}-{plural}");
        Object::apply(&json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role",
            "metadata": {"name": role, "namespace": user},
            "rules": [{"apiGroups": [group], "resources": [plural], "verbs": [verb]}],
        }));
        stdout_of(&mut kubectl(format!(
            "create rolebinding {role} --role {role} --user {user}"
        )));
        eventually("the role in force", || {
            let asked = kubectl(format!("auth can-i {verb} {resource} --as {user}")).output();
            asked.unwrap().status.success().then_some(()).ok_or("no")
        });
    }

    /// Adds the arguments in `line` to a command, and makes it run as this user. `KIND` stands for
    /// the test's kind with its group, since every test has a kind named `Store`.
    fn calling(&self, mut command: Command, line: &str) -> Command {
        let line = line.replace("KIND", &self.env.crd().name);
        command.args(line.split(' '));
        command.env("KUBECONFIG", format!("no-such-file:{}", self.kubeconfig));
        command
    }

    /// Runs claimform. Returns its exit status, and its standard output followed by its standard
    /// error.
    fn run(&self, line: &str) -> (i32, String) {
        let output = self.calling(SANDBOX.claimform(), line).output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        (output.status.code().unwrap(), said)
    }

    #[track_caller]
    fn expect(&self, line: &str, code: i32, words: &[&str]) {
        let (actual, said) = self.run(line);
        assert_eq!(actual, code, "{said}");
        assert_mentions(&said.into(), words);
    }

    fn start(&self, line: &str, on_a_terminal: bool) -> Running {
        // The limit ends a command that never says what a test waits for.
        let mut command = SANDBOX.command("timeout");
        command.arg("180");
        if on_a_terminal {
            command.args(["python3", "-c", ON_A_TERMINAL]);
        }
        command.arg(env!("CARGO_BIN_EXE_claimform"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = self.calling(command, line).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        Running { child, output }
    }
}

struct Running {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Running {
    #[track_caller]
    fn until(&mut self, text: &str) -> String {
        let mut said = Vec::new();
        while !said.ends_with(text.as_bytes()) {
            let read = self
                .output
                .read_until(text.bytes().last().unwrap(), &mut said);
            assert!(
                read.unwrap() > 0,
                "no {text:?} in: {}",
                String::from_utf8_lossy(&said)
            );
        }
        String::from_utf8(said).unwrap()
    }

    fn answer(mut self, line: &str) -> (i32, String) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{line}").unwrap();
        let mut said = String::new();
        self.output.read_to_string(&mut said).unwrap();
        (self.child.wait().unwrap().code().unwrap(), said)
    }
}

/// Creates a claim of a kind that no Composition serves, so that the test can write its status.
fn unserved_claim(env: &TestEnv) -> Object {
    Object::apply(&json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": env.crd().name},
        "spec": {
            "group": format!("{}.example.com", env.name), "scope": "Namespaced",
            "names": {"kind": "Store", "plural": "stores", "shortNames": ["st"], "categories": ["claims"]},
            "versions": [{
                "name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        },
    }))
    .until("the kind established", |crd| condition(crd, "Established")["status"] == "True");
    let claim = env.claim("orders", json!({}));
    wait_on_plan(env, "p1");
    claim
}

fn wait_on_plan(env: &TestEnv, id: &str) {
    let status = json!({"status": {
        "observedGeneration": 1,
        "conditions": [{
            "type": "Ready", "status": "False", "reason": "AwaitingApproval", "message": "",
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        }],
        "claimform": {"stages": [{"name": "database", "phase": "AwaitingApproval", "plan": {
            "id": id, "cause": "update", "add": 1, "change": 0, "destroy": 1, "forget": 0,
            "imports": 0, "vanished": 0,
            "resources": [{"address": "db.this", "action": "replace"}],
        }}]},
    }});
    let mut kubectl = SANDBOX.command("kubectl");
    kubectl.args(["patch", &env.crd().name, "orders", "-n", &env.name]);
    stdout_of(kubectl.args([
        "--subresource=status",
        "--type=merge",
        "-p",
        &status.to_string(),
    ]));
}

fn approvals(env: &TestEnv) -> Vec<Value> {
    Object::at(
        "claimform.dev/v1alpha1",
        "PlanApproval",
        Some(&env.name),
        "",
    )
    .list_kind()
}

#[test]
fn status_needs_only_the_right_to_read_claims() {
    let (env, other) = (TestEnv::new("reader"), TestEnv::new("reader-other"));
    let claim = unserved_claim(&env);
    unserved_claim(&other);
    let user = User::of(&env);
    User::of(&other);
    let target = "store.reader.example.com/orders";
    let next = format!("next: claimform approve -n reader {target} --plan p1");
    user.expect(
        "status ST.reader.example.com/orders",
        0,
        &["└─ database  AwaitingApproval", &next],
    );
    user.expect(
        "status",
        0,
        &[
            target,
            "approve: database",
            "warning: left out",
            "store.reader-other",
        ],
    );
    let listed: Value = serde_json::from_str(&user.run("status KIND -o json").1).unwrap();
    assert_eq!(listed["claims"][0]["stages"][0]["plan"]["id"], "p1");
    let everywhere = stdout_of(SANDBOX.claimform().args(["status", "-A"]));
    assert_mentions(
        &everywhere.into(),
        &["NAMESPACE", "\nreader ", "\nreader-other "],
    );

    // Every earlier test has added a kind `Store`, so the list may be cut before this test's own.
    user.expect(
        "status store/orders",
        1,
        &[
            "more than one claim kind; use one of store.",
            ".example.com, store.",
        ],
    );
    user.expect("status secret/orders", 1, &["no claim kind `secret`"]);
    user.expect(
        "status KIND/carts",
        1,
        &["there is no", "claimform status -n reader"],
    );
    user.expect(
        "status KIND/orders -n default",
        1,
        &["forbidden", "for a role"],
    );
    user.expect("status -A", 1, &["forbidden", "for a role"]);
    user.expect("status KIND/orders -A", 2, &["with -n"]);
    user.expect("status --context nowhere", 1, &["nowhere", "get-contexts"]);

    claim.patch(json!({"spec": {"size": 1}}));
    user.expect(
        "status KIND/orders",
        0,
        &["for generation 1, and the claim is at 2"],
    );
}

#[test]
fn a_broken_aggregated_api_does_not_stop_status() {
    // This test runs alone, because no namespace can be deleted while the broken API exists.
    let env = TestEnv::exclusive("aggregated");
    unserved_claim(&env);
    let user = User::of(&env);
    let service = Object::apply(&json!({
        "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
        "metadata": {"name": "v1.broken.example.com"},
        "spec": {
            "group": "broken.example.com", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1,
            "service": {"namespace": env.name, "name": "missing"},
        },
    }));
    service.until("the API broken", |service| {
        condition(service, "Available")["status"] == "False"
    });
    let (code, said) = user.run("status KIND/orders");
    service.delete();
    assert_eq!(code, 0, "{said}");
}

#[test]
fn a_server_that_never_answers_is_given_up_on() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    let file = tempfile::NamedTempFile::new().unwrap();
    let config = json!({
        "clusters": [{"name": "c", "cluster": {"server": url}}],
        "contexts": [{"name": "silent", "context": {"cluster": "c"}}],
    });
    fs::write(&file, config.to_string()).unwrap();
    let mut command = SANDBOX.claimform();
    command.args(["status", "--context", "silent", "--kubeconfig"]);
    let output = command.arg(file.path()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    let said = String::from_utf8(output.stderr).unwrap();
    assert_mentions(&said.into(), &["cannot reach", &url, "no answer"]);
}

#[test]
fn a_proxy_is_used_unless_no_proxy_names_the_server() {
    let env = TestEnv::new("cli-proxy");
    unserved_claim(&env);
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let status = |no_proxy: &str| {
        let mut status = SANDBOX.claimform();
        status.args(["status", "-n", &env.name]);
        let address = proxy.local_addr().unwrap();
        status.env("HTTPS_PROXY", format!("http://{address}"));
        status.env("NO_PROXY", no_proxy).env("no_proxy", no_proxy);
        status
    };
    assert!(stdout_of(&mut status("127.0.0.1")).contains("orders"));

    let mut proxied = status("example.com").stderr(Stdio::null()).spawn().unwrap();
    proxy.set_nonblocking(true).unwrap();
    let (connection, _) = eventually("a connection", || {
        proxy.accept().map_err(|it| it.kind().to_string())
    });
    let mut request = String::new();
    BufReader::new(connection).read_line(&mut request).unwrap();
    assert!(request.starts_with("CONNECT 127.0.0.1:"), "{request}");
    proxied.kill().unwrap();
    proxied.wait().unwrap();
}

#[test]
fn a_watch_follows_a_claim_until_it_is_gone() {
    let env = TestEnv::new("watcher");
    let claim = unserved_claim(&env);
    let user = User::of(&env);
    let mut watch = user.start("status KIND/orders --watch", false);
    watch.until("--plan p1\n");
    wait_on_plan(&env, "p2");
    assert!(!watch.until("--plan p2\n").contains('\u{1b}'));
    claim.delete();
    watch.until("Deleted\n");
    assert!(watch.child.wait().unwrap().success());
}

#[test]
fn approve_with_no_terminal_approves_only_the_plan_it_is_given() {
    let env = TestEnv::new("script");
    let claim = unserved_claim(&env);
    let user = User::of(&env);
    let approve = "approve KIND/orders --yes --plan p1";
    user.expect(approve, 1, &["cannot approve plan p1", "for a role"]);
    user.allow("create", "planapprovals.claimform.dev");
    user.expect("approve KIND/orders --yes", 2, &["--plan"]);
    user.expect(
        "approve KIND/orders",
        1,
        &["replace  db.this", "--plan p1 --yes"],
    );
    user.expect(
        "approve KIND/orders --yes --plan p0",
        1,
        &["plan p0 is not waiting"],
    );
    assert!(approvals(&env).is_empty());

    user.expect(approve, 0, &["approved plan p1"]);
    user.expect(
        approve,
        0,
        &["already approved", "only its name was checked"],
    );
    user.allow("get", "planapprovals.claimform.dev");
    user.expect(approve, 0, &["already approved"]);
    let [mut made] = approvals(&env).try_into().unwrap();
    let claim_ref =
        json!({"apiVersion": "script.example.com/v1", "kind": "Store", "name": "orders"});
    assert_eq!(
        made["spec"],
        json!({"claimRef": claim_ref, "plan": "p1", "approver": "script"})
    );
    assert_eq!(
        made["metadata"]["ownerReferences"][0]["uid"],
        claim.get()["metadata"]["uid"]
    );

    Object::of(&made).delete();
    made["metadata"] = json!({"name": made["metadata"]["name"], "namespace": env.name});
    made["spec"] = json!({"claimRef": claim_ref, "plan": "p0"});
    Object::apply(&made);
    user.expect(approve, 1, &["approves something else"]);
}

#[test]
fn approve_on_a_terminal_needs_a_yes_to_the_plan_that_still_waits() {
    let env = TestEnv::new("asked");
    unserved_claim(&env);
    let user = User::of(&env);
    user.allow("create", "planapprovals.claimform.dev");
    let ask = || {
        let mut question = user.start("approve KIND/orders", true);
        assert!(question.until("[y/N]").contains("replace  db.this"));
        question
    };
    assert_eq!(ask().answer("").0, 1);

    let question = ask();
    wait_on_plan(&env, "p2");
    let (code, said) = question.answer("y");
    assert!(code == 1 && said.contains("the plan changed"), "{said}");
    assert!(approvals(&env).is_empty());

    assert_eq!(ask().answer("y").0, 0);
    assert_eq!(approvals(&env)[0]["spec"]["plan"], "p2");
}

#[test]
fn a_replacement_that_status_shows_is_applied_once_it_is_approved() {
    let env = TestEnv::new("approver").with_one_stage();
    let claim = env.ready_claim(json!({}));
    let user = User::of(&env);
    user.allow("create", "planapprovals.claimform.dev");
    claim.patch(json!({"spec": {"engine": "mysql"}}));
    claim.until_reason("AwaitingApproval");

    let (_, tree) = user.run("status KIND/orders");
    assert!(
        tree.contains("-/+ replace  terraform_data.database"),
        "{tree}"
    );
    assert_eq!(tree.matches("claimform approve").count(), 1, "{tree}");
    assert_eq!(env.journal(), ["create database"]);
    let (_, next) = tree.trim_end().split_once("next: claimform ").unwrap();
    let approve = format!("{next} --yes");
    user.expect(&approve, 0, &["approved plan"]);
    claim.until_ready();
    assert_eq!(
        env.journal(),
        ["create database", "destroy database", "create database"]
    );

    user.allow("get", "planapprovals.claimform.dev");
    Object::of(&approvals(&env)[0]).until("the approval used", |approval| {
        approval["status"]["used"] == true
    });
    user.expect(&approve, 0, &["has been used"]);
}
