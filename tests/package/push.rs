//! Tests `claimform package push`.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::SystemTime;

use flate2::read::GzDecoder;
use serde_json::{Value, json};

use crate::mock::{Demand, Mock};
use crate::support::{Crane, User, assert_fails, assert_lines, package_of, remarks_of, stdout_of};

const FILES: [(&str, &str); 4] = [
    (
        "main.tf",
        "variable \"on\" {\n  type = bool\n  description = \"a: b\\n c\"\n}\n",
    ),
    (
        "db/outputs.tofu",
        "output \"password\" {\n  value = 1\n  sensitive = true\n}\n",
    ),
    ("db/.terraform.lock.hcl", "# pinned\n"),
    ("db/run.sh", "#!/bin/sh\n"),
];

fn chmod(user: &User, path: &str, mode: u32) {
    fs::set_permissions(user.path(path), Permissions::from_mode(mode)).unwrap();
}

fn user_with_files() -> User {
    let user = User::new();
    for (path, content) in FILES {
        user.write(&format!("modules/{path}"), content);
    }
    chmod(&user, "modules/db/run.sh", 0o755);
    user
}

#[test]
fn push_and_inspect_print_the_same_package_and_kubectl_reads_it() {
    let (crane, user) = (Crane::start(), user_with_files());
    let reference = crane.url("platform/data:1.4.0");
    let printed = stdout_of(&mut user.push("modules", &reference));
    let tag = reference.trim_start_matches("oci://");
    let digest = stdout_of(&mut user.tool("crane", &["digest", tag]));
    let digest = digest.trim();

    user.write("package.yaml", &printed);
    let args = [
        "annotate",
        "--local",
        "-f",
        "package.yaml",
        "-o",
        "json",
        "a=b",
    ];
    let read: Value = serde_json::from_str(&stdout_of(&mut user.tool("kubectl", &args))).unwrap();
    let on = json!({"type": "bool", "required": true, "description": "a: b\n c"});
    let expected = json!({
        "apiVersion": "claimform.dev/v1alpha1",
        "kind": "ModulePackage",
        "metadata": {"name": "data-1.4.0", "annotations": {"a": "b"}},
        "spec": {
            "url": crane.url("platform/data"),
            "digest": digest,
            "insecure": true,
            "moduleProviders": {".": {}, "db": {}},
            "modules": {
                ".": {"variables": {"on": on}},
                "db": {"outputs": {"password": {"sensitive": true}}},
            },
        },
    });
    assert_eq!(read, expected);

    assert_eq!(stdout_of(&mut user.inspect(&reference)), printed);
    let mut pinned = user.inspect(&crane.url(&format!("platform/data@{digest}")));
    assert_eq!(stdout_of(pinned.args(["--name", "data-1.4.0"])), printed);
    let mut missing = user.inspect(&crane.url("platform/data:2"));
    assert_fails(&mut missing, 1, &["data:2: the registry has no such"]);
}

#[test]
fn the_artifact_has_flux_types_and_only_the_modules_files() {
    let (crane, user) = (Crane::start(), user_with_files());
    let long = format!("{}/é {}.txt", "d".repeat(120), "f".repeat(120));
    user.write(&format!("modules/{long}"), "");
    user.write("modules/.git/config", "");
    user.write("modules/db/.git", "gitdir: elsewhere");
    user.write("modules/db/.terraform/terraform.tfstate", "");
    symlink("nowhere", user.path("modules/db/.terraform/link")).unwrap();
    stdout_of(&mut user.push("modules", &crane.url("data:v1")));

    let tag = format!("{}/data:v1", crane.host);
    let manifest = stdout_of(&mut user.tool("crane", &["manifest", &tag]));
    let manifest: Value = serde_json::from_str(&manifest).unwrap();
    let [layer] = manifest["layers"].as_array().unwrap().as_slice() else {
        panic!("not one layer: {manifest}");
    };
    assert_eq!(
        manifest["config"]["mediaType"],
        "application/vnd.cncf.flux.config.v1+json"
    );
    assert_eq!(
        layer["mediaType"],
        "application/vnd.cncf.flux.content.v1.tar+gzip"
    );

    let blob = format!("{}/data@{}", crane.host, layer["digest"].as_str().unwrap());
    let blob = user
        .tool("crane", &["blob", &blob])
        .output()
        .unwrap()
        .stdout;
    let mut archive = tar::Archive::new(GzDecoder::new(blob.as_slice()));
    let entries = archive.entries().unwrap().map(|entry| {
        let entry = entry.unwrap();
        let mode = entry.header().mode().unwrap();
        format!("{mode:o} {}", entry.path().unwrap().display())
    });
    let expected = [
        "644 db/.terraform.lock.hcl",
        "644 db/outputs.tofu",
        "755 db/run.sh",
        &format!("644 {long}"),
        "644 main.tf",
    ];
    assert_eq!(entries.collect::<Vec<_>>(), expected);
}

#[test]
fn the_digest_depends_only_on_paths_contents_and_the_executable_bit() {
    // A dependency that compresses differently would change every user's digests; this shows it.
    const DIGEST: &str = "sha256:96bd1ebaf0d29f8b8cfdcc36816e31f5dedcaed26907bf523d2d5c5e4a3595f1";
    let (crane, user) = (Crane::start(), user_with_files());
    let digest = |directory| {
        package_of(&mut user.push(directory, &crane.url("data:v1")))["spec"]["digest"].clone()
    };
    assert_eq!(digest("modules"), DIGEST);

    for (path, content) in FILES.iter().rev() {
        let path = format!("else/.terraform/{path}");
        let file = File::open(user.write(&path, content)).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        chmod(
            &user,
            &path,
            if path.ends_with("sh") { 0o700 } else { 0o600 },
        );
    }
    fs::create_dir(user.path("else/.terraform/empty")).unwrap();
    symlink("else/.terraform", user.path("link")).unwrap();
    assert_eq!(digest("./else/.terraform/"), DIGEST);
    assert_eq!(digest("link"), DIGEST);

    chmod(&user, "modules/db/run.sh", 0o644);
    assert_ne!(digest("modules"), DIGEST);
}

#[test]
fn every_unsafe_file_is_named_and_nothing_is_sent() {
    let (mock, user) = (Mock::start(Demand::Nothing), User::with_module());
    user.write("module/terraform.tfstate", "{}");
    user.write("module/a/terraform.tfstate.1.backup", "{}");
    user.write("module/a/main.tf.tpl", "");
    user.write("module/a/remote.tfstate.tf", "");
    user.write("module/a\\b", "");
    symlink(user.write("outside", ""), user.path("module/link.tf")).unwrap();
    let expected = [
        "module/terraform.tfstate: a state file",
        "module/a/terraform.tfstate.1.backup: a state file",
        "module/a/main.tf.tpl: ",
        "module/a\\b: the name has a backslash",
        "module/link.tf: a package may hold no symlink",
    ];
    let message = assert_fails(&mut user.push("module", &mock.url("a:v1")), 1, &expected);
    assert_eq!(message.lines().count(), expected.len(), "{message}");
    assert!(mock.is_empty());
}

#[test]
fn a_directory_that_cannot_be_a_package_is_refused_and_nothing_is_sent() {
    let (mock, user) = (Mock::start(Demand::Nothing), User::new());
    user.write("syntax/main.tf", "variable \"a\" {\n  default = = 1\n}\n");
    user.write("latin/main.tf", b"a = \"caf\xe9\"\n");
    user.write("docs/README.md", "");
    let huge = File::create(user.write("huge/provider.zip", "")).unwrap();
    huge.set_len(513 << 20).unwrap();
    for (directory, words) in [
        ("syntax", "syntax/main.tf:2:13: this is not valid HCL"),
        (
            "latin",
            "latin/main.tf:1:9: this is not valid HCL (this string is not UTF-8)",
        ),
        ("docs", "docs: it holds no .tf"),
        ("absent", "absent: there is no such directory"),
        (
            "huge",
            "provider.zip: the package is over the limit of 512 MiB",
        ),
    ] {
        assert_fails(&mut user.push(directory, &mock.url("a:v1")), 1, &[words]);
    }
    assert!(mock.is_empty());
}

#[test]
fn a_malformed_reference_or_name_is_a_usage_error() {
    let (mock, user) = (Mock::start(Demand::Nothing), User::with_module());
    let pinned = mock.url(&format!("a@sha256:{}", "0".repeat(64)));
    assert_fails(&mut user.push("module", &pinned), 2, &["only a tag"]);
    assert_fails(&mut user.push("module", &mock.url("a")), 2, &["no tag"]);
    assert_fails(&mut user.inspect(&mock.host), 2, &["oci://HOST/REPO:TAG"]);
    let mut named = user.push("module", &mock.url("a:v1"));
    assert_fails(named.args(["--name", "A_b"]), 2, &["object name"]);
}

#[test]
fn a_loopback_registry_is_reached_without_the_proxy() {
    let (mock, user) = (Mock::start(Demand::Nothing), User::with_module());
    let proxy = Mock::start(Demand::Basic);
    let mut push = user.push("module", &mock.url("a:v1"));
    stdout_of(push.env("HTTP_PROXY", format!("http://{}", proxy.host)));
    assert!(!mock.is_empty());
}

#[test]
fn another_registry_gets_https_unless_insecure_is_given() {
    // The mock is the proxy for both schemes, so the name is never looked up.
    let (mock, user) = (Mock::start(Demand::Nothing), User::with_module());
    let mut push = user.push("module", "oci://registry.invalid/a:v1");
    push.env("ALL_PROXY", format!("http://{}", mock.host));
    assert_fails(&mut push, 1, &["connection", "--insecure"]);
    assert!(mock.is_empty());
    assert_eq!(package_of(push.arg("--insecure"))["spec"]["insecure"], true);
}

#[test]
fn a_size_that_the_cluster_refuses_by_default_is_a_warning_with_the_setting() {
    let (mock, user) = (Mock::start(Demand::Nothing), User::new());
    let reference = mock.url("a:v1");
    let describe = |bytes| {
        let text = serde_json::json!({"output": {"o": {"description": "x".repeat(bytes)}}});
        user.write("module/main.tf.json", text.to_string());
    };
    describe(300 << 10);
    let remarks = remarks_of(&mut user.push("module", &reference));
    assert_lines(&remarks, &[("warning: ", "kubectl apply --server-side")]);

    describe(1600 << 10);
    let mut state = 1_u64;
    let noise = std::iter::repeat_with(|| {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        state.to_be_bytes()[0]
    });
    user.write("module/noise", noise.take(4 << 20).collect::<Vec<_>>());
    let setting = "--runner-grpc-max-message-size (the chart's runner.grpc.maxMessageSize) to 5";
    let expected = [("warning: ", setting), ("warning: ", "that etcd stores")];
    // These are all the lines, so no progress is drawn into a pipe.
    assert_lines(&remarks_of(&mut user.push("module", &reference)), &expected);
    assert_lines(&remarks_of(&mut user.inspect(&reference)), &expected);
}
