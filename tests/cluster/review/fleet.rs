//! Previews upgrades of a package across ten claims, approves one in advance, and merges it.

use serde_json::{Value, json};

use super::service::{SECRET, Service, User};
use crate::support::{Object, TestEnv, condition, eventually};

/// Returns every live object that a preview must leave alone, once no run is under way.
fn live_objects(service: &Service) -> Vec<Value> {
    let claims = Object::of(&service.manifest("", &json!({})));
    eventually("every stage at rest", || {
        let mut objects = Service::objects_in(&service.runners);
        let is_busy = |it: &Value| {
            let is_planned = it["status"]["observedGeneration"] == it["metadata"]["generation"];
            let is_ready = condition(it, "Ready")["reason"] == "TerraformOutputsWritten";
            it["spec"]["containers"].is_array()
                || (it["spec"]["approvePlan"].is_string() && !(is_planned && is_ready))
        };
        if let Some(busy) = objects.iter().find(|it| is_busy(it)) {
            return Err(busy["metadata"]["name"].clone());
        }
        objects.extend(
            claims
                .list_kind()
                .into_iter()
                .chain(service.records())
                .chain(service.all("ClaimHistory")),
        );
        objects.extend(Object::at("v1", "Secret", Some(&service.name), "").list_kind());
        // The engine may still be writing a status, which a preview has no part in.
        for object in objects
            .iter_mut()
            .filter(|it| it["spec"]["approvePlan"].is_string())
        {
            *object = json!([
                object["metadata"]["uid"],
                object["spec"],
                object["status"]["lastPlanAt"]
            ]);
        }
        Ok(objects)
    })
}

/// Returns each group of a preview as its result, its number of plans, and what each destroys.
fn groups(preview: &Value) -> Value {
    let groups = preview["groups"].as_array().unwrap().iter();
    groups
        .map(|it| {
            json!([
                it["result"],
                it["plans"].as_array().unwrap().len(),
                it["plans"][0]["plan"]["destroy"]
            ])
        })
        .collect()
}

#[test]
fn an_upgrade_is_previewed_approved_once_and_applied_wherever_its_plan_is_the_same() {
    let mut service = Service::new(TestEnv::new("upgrades"));
    service.0.spec["rollout"] = json!({"maxInFlight": 4});
    service.serve();
    let claims: Vec<_> = (0..10)
        .map(|n| {
            service.claim(
                &format!("c{n}"),
                json!({"size": if n < 6 { 100 + n } else { n }}),
            )
        })
        .collect();
    let ids = || {
        claims
            .iter()
            .map(|it| it.get()["status"]["id"].clone())
            .collect::<Vec<_>>()
    };
    for claim in &claims {
        claim.until_ready();
    }
    let (live, ids_before) = (live_objects(&service), ids());
    let ci = service.user("ci", &["claimform:platform-previewer/cluster"]);
    let approver = service.user("approver", &["view", "claimform:approver/cluster"]);
    let mut upgrade = |version, edit| {
        let package = service.push(version, &[edit]);
        service.0.spec["package"] = package["metadata"]["name"].clone();
        let manifests = [package, service.composition_named(&service.name)];
        let said = ci.run(
            &format!(
                "claimform plan -o json -f {}",
                service.file("upgrade", &manifests)
            ),
            0,
        );
        (manifests, serde_json::from_str::<Value>(&said).unwrap())
    };

    let (_, harmless) = upgrade(2, ("\"standard\"", "\"premium\""));
    assert_eq!(groups(&harmless), json!([["Automatic", 10, 0]]));
    let (manifests, harmful) = upgrade(3, ("layout = 1", "layout = 2"));
    assert_eq!(
        groups(&harmful),
        json!([["NeedsApproval", 6, 1], ["NoChanges", 4, null]])
    );
    service.until_previews_are_cleared();
    assert_eq!(live_objects(&service), live);

    let shape = approve_in_advance(&approver, &harmful);

    claims[0].patch(json!({"spec": {"engine": "mysql"}}));
    claims[0].until_plan();
    for manifest in &manifests {
        Object::apply(manifest);
    }
    let composition = service.serve();
    let waiting = eventually("the edited claim waiting on the new package", || {
        let plan = claims[0].until_plan();
        (plan["triggers"] == json!(["edit", "revision"]))
            .then(|| plan.clone())
            .ok_or(plan)
    });
    assert_ne!(waiting["shape"], shape);
    composition.until("nine claims ready and one waiting", |found| {
        let counts = &found["status"]["claims"];
        (&counts["updated"], &counts["ready"], &counts["waiting"])
            == (&json!(10), &json!(9), &json!(1))
    });
    let replaced: Vec<_> = ids()
        .iter()
        .zip(&ids_before)
        .map(|(now, before)| now != before)
        .collect();
    assert_eq!(
        replaced,
        [
            false, true, true, true, true, true, false, false, false, false
        ]
    );
    let applied = approver.run("claimform history KIND/c1 -o json", 0);
    let applied = &serde_json::from_str::<Value>(&applied).unwrap()["entries"][1];
    assert_eq!(
        (
            &applied["plan"]["shape"],
            &applied["approvals"][0]["approver"]
        ),
        (&json!(shape), &json!(approver.name))
    );
    assert!(
        !json!(service.all("PlanReport"))
            .to_string()
            .contains(SECRET)
    );

    approve_the_rest(&approver, &composition, &waiting);
    claims[0].until_ready();
}

/// Approves the plan of the edited claim, which only its own shape does.
fn approve_the_rest(approver: &User, composition: &Object, waiting: &Value) {
    let revision = composition.get()["status"]["revision"]
        .as_str()
        .unwrap()
        .to_owned();
    approver.expect(
        &format!("claimform approve -A --revision {revision} --yes"),
        1,
        &["c0 (database) is left out"],
    );
    approver.expect(
        &format!(
            "claimform approve -A --shape {} --yes",
            waiting["shape"].as_str().unwrap()
        ),
        0,
        &["approved 1 of 1"],
    );
}

/// Reads a preview and approves its worst group, whose shape it returns.
fn approve_in_advance<'a>(approver: &User, harmful: &'a Value) -> &'a str {
    let (id, shape) = (
        harmful["previews"][0].as_str().unwrap(),
        harmful["groups"][0]["shape"].as_str().unwrap(),
    );
    let approve = format!("claimform approve -A --preview {id} --shape {shape}");
    let shown = [
        "Planned 10 of 10 claims",
        "triggers_replace.layout: 1 -> 2  # forces replacement",
        "cause: a revision",
        &approve,
    ];
    approver.expect(
        &format!("claimform plan -A --preview {id} -o markdown"),
        0,
        &shown,
    );
    approver.expect(&approve, 1, &["no terminal", &format!("{approve} --yes")]);
    approver.expect(
        &format!("{approve} --yes -m reviewed"),
        0,
        &["approved 6 of 6, in advance"],
    );
    shape
}
