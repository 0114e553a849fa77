//! Tests the parts of review that need a controller of their own: notifications, and previews that
//! are cut short.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Stdio;
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::review::service::{SECRET, Service};
use crate::support::{Object, SANDBOX, TestEnv, assert_mentions, eventually, free_address};

/// Answers the first request with 503 and the rest with 200. Returns its URL and the bodies that it
/// has accepted.
fn receiver() -> (String, mpsc::Receiver<Value>) {
    let (listener, (sender, bodies)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://{}/{SECRET}-hook", listener.local_addr().unwrap());
    thread::spawn(move || {
        for (number, stream) in listener.incoming().enumerate() {
            let mut reader = BufReader::new(stream.unwrap());
            let headers: Vec<_> = reader
                .by_ref()
                .lines()
                .map(Result::unwrap)
                .take_while(|it| !it.is_empty())
                .collect();
            let length = headers
                .iter()
                .find_map(|it| it.strip_prefix("content-length: "));
            let mut body = vec![0; length.unwrap().parse().unwrap()];
            reader.read_exact(&mut body).unwrap();
            let status = if number == 0 {
                "503 Busy\r\nretry-after: 0"
            } else {
                "200 OK"
            };
            write!(
                reader.get_mut(),
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
            )
            .unwrap();
            if number > 0 && sender.send(serde_json::from_slice(&body).unwrap()).is_err() {
                return;
            }
        }
    });
    (url, bodies)
}

#[test]
fn a_waiting_plan_and_a_failure_reach_flux_and_a_webhook() {
    let service = Service::new(TestEnv::exclusive("told"));
    let ((flux_url, flux), (webhook_url, webhook)) = (receiver(), receiver());
    let address = free_address();
    let mut args = SANDBOX.controller_args(address);
    args.extend([
        format!("--flux-events-url={flux_url}"),
        format!("--webhook-url={webhook_url}"),
    ]);
    SANDBOX.stop_controller();
    SANDBOX.start_controller_with(&args, address);
    let next = |bodies: &mpsc::Receiver<Value>| loop {
        let body = bodies.recv_timeout(Duration::from_mins(3)).unwrap();
        assert!(
            !body.to_string().contains(SECRET) && !body.to_string().contains("everyone"),
            "{body}"
        );
        if [&body["claim"], &body["involvedObject"]]
            .iter()
            .any(|it| it["namespace"] == "told")
        {
            return body;
        }
    };

    let claim = service.ready_claim(json!({}));
    claim.patch(json!({"spec": {"engine": "<!everyone> @everyone"}}));
    let (event, message) = (next(&flux), next(&webhook));
    assert_eq!(
        (&event["severity"], &event["involvedObject"]["kind"]),
        (&json!("info"), &json!("Store"))
    );
    assert_mentions(
        &message["text"],
        &[
            "[sandbox] Store told/orders has a plan",
            "2 to destroy",
            "claimform plan -n told",
        ],
    );
    claim.patch(json!({"spec": {"size": 13}}));
    for body in [next(&flux), next(&webhook)] {
        assert_eq!(
            (&body["severity"], &body["reason"]),
            (&json!("error"), &json!("StageFailed"))
        );
    }
    SANDBOX.stop_controller();
    assert!(!fs::read_to_string(SANDBOX.log()).unwrap().contains(SECRET));
    SANDBOX.start_controller();
}

fn until_a_plan_is_under_way(service: &Service) {
    eventually("a plan under way", || {
        let objects = Service::objects_in(&service.previews_namespace());
        let has_one = objects.iter().any(|it| it["spec"]["planOnly"] == true);
        has_one.then_some(()).ok_or("none")
    });
}

#[test]
fn a_preview_whose_cli_and_controller_both_stop_is_finished_and_cleared() {
    let service = Service::new(TestEnv::exclusive("cut-short"));
    service.serve();
    let author = service.user("author", &["edit"]);
    let claims: Vec<_> = (0..4)
        .map(|n| service.manifest(&format!("c{n}"), &json!({})))
        .collect();
    let plan = format!("claimform plan -f {}", service.file("claims", &claims));
    let mut cli = author.command(&plan).stdout(Stdio::null()).spawn().unwrap();
    until_a_plan_is_under_way(&service);
    cli.kill().unwrap();
    cli.wait().unwrap();
    SANDBOX.stop_controller();
    // This stands for a state that a runner writes after the controller has gone.
    let name = "tfstate-default-claimform-preview-aaaaaaaaaaaaaaaaaaaa";
    Object::apply(
        &json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": service.previews_namespace(), "name": name}}),
    );

    SANDBOX.start_controller();
    let preview = Object::of(&service.all("Preview")[0]);
    let finished = preview.until("the preview finished", |it| {
        it["status"]["phase"] == "Finished"
    });
    assert_eq!(
        (
            &finished["status"]["finished"],
            service.all("PlanReport").len()
        ),
        (&json!(4), 4)
    );
    service.until_previews_are_cleared();
    preview.delete();
    eventually("its reports gone", || {
        service
            .all("PlanReport")
            .is_empty()
            .then_some(())
            .ok_or("some are left")
    });

    // A plan whose preview is deleted is left to end, and is then cleared.
    let mut cli = author.command(&plan).stderr(Stdio::null()).spawn().unwrap();
    until_a_plan_is_under_way(&service);
    Object::of(&service.all("Preview")[0]).delete();
    assert_eq!(cli.wait().unwrap().code(), Some(1));
    service.until_previews_are_cleared();

    // One that runs out of time says how far it has come.
    SANDBOX.stop_controller();
    let late = author
        .command(&format!("{plan} --timeout 1s"))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    eventually("its time run out", || {
        let created = service
            .all("Preview")
            .first()
            .map(|it| it["metadata"]["creationTimestamp"].clone());
        let created: Timestamp = serde_json::from_value(created.ok_or("none")?).unwrap();
        (Timestamp::now().duration_since(created).as_secs() >= 1)
            .then_some(())
            .ok_or("not yet")
    });
    SANDBOX.start_controller();
    let output = late.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(4));
    assert_mentions(
        &String::from_utf8(output.stdout).unwrap().into(),
        &[
            "Planned 0 of 4 claims",
            "its time ran out",
            "not planned: Store.",
        ],
    );
}
