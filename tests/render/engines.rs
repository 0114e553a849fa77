//! Tests the choice of an engine, by a Composition or by the site.

use crate::support::{check, edited, render};

fn on(engine: &str) -> String {
    edited(
        "spec:\n  claim:",
        &format!("spec:\n  engine: {engine}\n  claim:"),
    )
}

fn rendered_version(arguments: &str, files: &[(&str, &str)]) -> String {
    let items = render(&format!("postgres.yaml -o json {arguments}"), files).items();
    let terraform = items.iter().find(|it| it["kind"] == "Terraform").unwrap();
    terraform["apiVersion"].as_str().unwrap().to_owned()
}

#[test]
fn the_composition_s_engine_wins_over_the_first_of_the_site_s() {
    let (tofu, operator) = (
        "infra.contrib.fluxcd.io/v1alpha2",
        "tf.galleybytes.com/v1beta1",
    );
    let both = "--engines terraform-operator,tofu-controller";
    assert_eq!(rendered_version("", &[]), tofu);
    assert_eq!(rendered_version(both, &[]), operator);
    let chosen = on("tofu-controller");
    assert_eq!(rendered_version(both, &[("postgres.yaml", &chosen)]), tofu);
}

#[test]
fn an_engine_that_is_unknown_or_off_is_a_fault() {
    for (engine, said) in [
        (
            "infrakube",
            "use one of tofu-controller, terraform-operator\n",
        ),
        ("terraform-operator", "is not turned on; add it to"),
    ] {
        check(
            "postgres.yaml --engines tofu-controller",
            &[("postgres.yaml", &on(engine))],
        )
        .assert_sole("error", &["spec.engine", said]);
    }
}
