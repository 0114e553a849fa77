//! Tests of compiling whole Compositions.

use super::Step;
use super::testing::{assert_sole_fault, compile};

const NONE: [&str; 0] = [];

/// Returns the faults of the test Composition with these fields.
fn faults(fields: &str) -> Vec<String> {
    compile(fields, "").err().unwrap_or_default()
}

/// Asserts that each row of the table has exactly the one fault that it describes. A row is `FIELDS
/// => FIELD AT FAULT => WORDS IN THE MESSAGE`, where the field is relative to `spec`.
#[track_caller]
fn assert_refused(table: &str) {
    for row in table.trim().lines() {
        let [fields, field, words] = row.trim().split(" => ").collect::<Vec<_>>()[..] else {
            panic!("{row} lacks a column");
        };
        assert_sole_fault(fields, &faults(fields), &format!("spec.{field}"), words);
    }
}

/// Returns the names of the steps in order, separated by spaces.
fn order(fields: &str) -> String {
    let blueprint = compile(fields, "").unwrap();
    let names = blueprint.steps.iter().map(|step| match step {
        Step::Local { name, .. } => name.as_str(),
        Step::Read(read) => read.name.as_str(),
        Step::Stage(step) => step.stage.name.as_str(),
    });
    names.collect::<Vec<_>>().join(" ")
}

#[test]
fn an_unknown_name_is_refused_in_every_language() {
    assert_refused(
        "locals: {x: '{{ clam.kind }}'} => locals.x => did you mean `claim`?
         locals: {x: '{{ claim.spec.sise }}'} => locals.x => did you mean `size`?
         locals: {x: '{{ claim.status }}'} => locals.x => `claim` has no `status`
         locals: {x: '{{ claim.metadata.uid }}'} => locals.x => `claim.metadata` has no `uid`
         locals: {x: [{k: '{{ ns.label }}'}]} => locals.x[0].k => did you mean `labels`?
         locals: {x: '{{ id.short }}'} => locals.x => `id` has no `short`
         locals: {x: '{{ locals.z }}'} => locals.x => `locals` has no `z`
         locals: {x: '{{ stage.id }}'} => locals.x => no name `stage` here
         locals: {x: '{{ 1 if true else typo }}'} => locals.x => no name `typo`
         locals: {x: '{{ claim.spec.sise | default(1) }}'} => locals.x => did you mean `size`?
         status: {x: $.stages.b.outputs.host} => status.x => `stages` has no `b`
         status: {x: $.stages.a.output.host} => status.x => did you mean `outputs`?
         status: {x: $.stages.a.outputs.hots} => status.x => did you mean `host`?
         stages: [{name: a, when: claim.spec.flg}] => stages[0].when => did you mean `flag`?
         stages: [{name: a, when: plan.add == 0}] => stages[0].when => no name `plan`
         stages: [{name: a, vars: {v: '{{ stage.key }}'}}] => stages[0].vars.v => `stage` has no `key`
         autoApprove: plan.destory == 0 => autoApprove => did you mean `destroy`?",
    );
}

#[test]
fn a_stage_must_fit_its_package_and_module() {
    assert_refused(
        "package: other => package => no ModulePackage `other`
         package: null => stages[0].package => no package is named
         stages: [{name: a, package: other}] => stages[0].package => no ModulePackage `other`
         stages: [{name: a, module: strct}] => stages[0].module => did you mean `strict`?
         stages: [{name: a, vars: {tokn: 1}}] => stages[0].vars.tokn => did you mean `token`?
         stages: [{name: a, module: ./strict/}] => stages[0].vars => requires the variable `name`
         stages: [{name: a, module: strict, vars: {name: null}}] => stages[0].vars.name => it is empty
         stages: [{name: a, dependsOn: [b]}] => stages[0].dependsOn[0] => no stage `b`",
    );
    let supplied = "stages: [{name: a, module: strict, terraform: {varsFrom: [{name: s}]}}]";
    assert_eq!(faults(supplied), NONE);
}

#[test]
fn malformed_fields_are_refused() {
    assert_refused(
        "stages: [] => stages => no stages
         stages: [{name: a}, {name: a}] => stages[1].name => also named `a`
         stages: [{name: my-db}] => stages[0].name => not a valid name
         stages: [{name: in}] => stages[0].name => keyword
         locals: {Big: 1} => locals.Big => not a valid name
         locals: {x: '{{ id'} => locals.x => does not parse
         locals: {x: {'{{ id }}': 1}} => locals.x[\"{{ id }}\"] => never rendered
         terraform: {'{{ id }}': 1} => terraform[\"{{ id }}\"] => never rendered
         stages: [{name: a, when: '1 +'}] => stages[0].when => not valid CEL
         stages: [{name: a, when: 1}] => stages[0].when => neither a CEL expression nor a boolean
         deletionPolicy: Delete => deletionPolicy => `Destroy`, `Approve` or `Retain`
         stages: [{name: a, deletionPolicy: retain}] => stages[0].deletionPolicy => `Destroy`, `Approve` or `Retain`
         runnerNamespace: Runners => runnerNamespace => not a namespace's name
         terraform: {interval: 1d} => terraform.interval => not a duration
         terraform: {runnerPodTemplate: {spec: null}} => terraform.runnerPodTemplate.spec => null
         status: {x: '$.stages['} => status.x => not a JSONPath
         status: {conditions: x} => status.conditions => claimform writes
         status: {observedGeneration: x} => status.observedGeneration => claimform writes
         status: {claimform: x} => status.claimform => claimform writes
         connectionSecret: {data: {a/b: x}} => connectionSecret.data[\"a/b\"] => not a valid key
         connectionSecret: {name: My_DB, data: {}} => connectionSecret.name => not a valid name
         connectionSecret: {labels: {a: b c}, data: {}} => connectionSecret.labels.a => not a valid value
         connectionSecret: {labels: {a b: c}, data: {}} => connectionSecret.labels[\"a b\"] => not a valid key
         connectionSecret: {labels: {claimform.dev/a: b}, data: {}} => connectionSecret.labels[\"claimform.dev/a\"] => prefix",
    );
}

#[test]
fn managed_fields_are_refused_in_every_layer() {
    let managed = "sourceRef path vars values tfVarsFiles approvePlan planOnly force destroy \
                   destroyResourcesOnDeletion dependsOn writeOutputsToSecret storeReadablePlan \
                   remediation disableDriftDetection suspend";
    for field in managed.split(' ') {
        let layer = format!("terraform: {{{field}: x}}");
        let fields = format!("{layer}, stages: [{{name: a, {layer}}}]");
        let found = compile(&fields, &format!("{field}: x")).err().unwrap();
        let found: Vec<_> = found
            .iter()
            .filter_map(|fault| fault.split(';').next())
            .collect();
        let expected = [
            "--terraform-defaults",
            "spec.stages[0].terraform",
            "spec.terraform",
        ]
        .map(|layer| format!("{layer}.{field}: claimform manages `{field}`"));
        assert_eq!(found, expected);
    }
}

#[test]
fn every_fault_is_found_in_one_run() {
    let found = faults(
        "claim: {apiVersion: example.com/v1, kind: Thing, schema: {size: integr}},
         deletionPolicy: Never, locals: {x: '{{ locals.x }}'}, status: {s: $.stages.a.outputs.password},
         stages: [{name: a, when: '(', vars: {v: '{{'}}, {name: b, package: other}]",
    );
    let fields: Vec<_> = found
        .iter()
        .filter_map(|fault| fault.split(':').next())
        .collect();
    assert_eq!(
        fields.join(" "),
        "spec.claim.schema.size spec.deletionPolicy spec.locals.x spec.stages[0].vars.v \
         spec.stages[0].when spec.stages[1].package spec.status.s"
    );
}

#[test]
fn steps_follow_their_dependencies_and_otherwise_keep_their_order() {
    for (first, expected) in [
        ("{name: c}", "c b a"),
        ("{name: c, dependsOn: [a]}", "b a c"),
        (
            "{name: c, vars: {v: '{{ stages.b.outputs.host }}'}}",
            "b c a",
        ),
        ("{name: c, when: has(stages.a.outputs.host)}", "b a c"),
        (
            "{name: c, terraform: {workspace: '{{ stages.b.outputs.host }}'}}",
            "b c a",
        ),
    ] {
        let stages = format!("stages: [{first}, {{name: b}}, {{name: a}}]");
        assert_eq!(order(&stages), expected, "{first}");
    }
    let through_locals = "locals: {p: '{{ locals.q }}', q: '{{ stages.b.outputs.host }}', r: 1},
                          stages: [{name: a, vars: {v: '{{ locals.p }}'}}, {name: b}]";
    assert_eq!(order(through_locals), "r b q p a");
}

#[test]
fn a_cycle_is_shown_once_and_an_unknowable_order_is_refused() {
    assert_refused(
        "stages: [{name: a, dependsOn: [a]}] => stages[0].dependsOn => stages.a → stages.a;
         stages: [{name: c, dependsOn: [a]}, {name: a, dependsOn: [b]}, {name: b, dependsOn: [a]}] => stages[1].dependsOn => cycle: stages.a → stages.b → stages.a;
         locals: {p: '{{ locals.q }}', q: '{{ locals.p }}'} => locals.p => locals.p → locals.q → locals.p
         locals: {p: '{{ stages.a.outputs.host }}'}, stages: [{name: a, vars: {v: '{{ locals.p }}'}}] => locals.p => locals.p → stages.a → locals.p
         locals: {p: '{{ locals[id] }}'} => locals.p => without naming it
         stages: [{name: a, vars: {v: '{{ stages }}'}}] => stages[0].vars.v => without naming it",
    );
}

#[test]
fn a_variable_is_sensitive_if_a_secret_can_reach_it() {
    for (template, is_sensitive) in [
        ("{{ stages.a.outputs.host }}", false),
        ("{{ locals.plain }}", false),
        ("{{ stages.a.outputs.password }}", true),
        ("x{{ stages.a.outputs.password | sha256 }}", true),
        ("{{ 1 if stages.a.outputs.password else 2 }}", true),
        ("{{ stages.a.outputs }}", true),
        ("{{ stages.a.outputs[id] }}", true),
        ("{% set s = stages.a %}{{ s.outputs.host }}", true),
        ("{{ locals.second }}", true),
        ("{{ locals }}", true),
    ] {
        let fields = format!(
            "locals: {{plain: 1, first: ['{{{{ stages.a.outputs.password }}}}'], second: '{{{{ locals.first }}}}'}},
             stages: [{{name: a}}, {{name: b, vars: {{v: {{deep: '{template}'}}}}}}]"
        );
        let blueprint = compile(&fields, "").unwrap();
        let sensitive = &blueprint.stages().last().unwrap().0.sensitive_vars;
        assert_eq!(sensitive.contains("v"), is_sensitive, "{template}");
        assert!(sensitive.contains("token"));
    }
}

#[test]
fn a_secret_is_refused_in_fields_that_others_can_read() {
    assert_refused(
        "status: {x: $.stages.a.outputs.password} => status.x => sensitive
         status: {x: ['{{ stages.a.outputs.password | length }}']} => status.x[0] => sensitive
         locals: {p: '{{ stages.a.outputs }}'}, status: {x: $.locals.p.host} => status.x => sensitive
         locals: {p: '{{ stages.a.outputs.password }}'}, status: {x: '{{ locals.p or locals }}'} => status.x => sensitive
         connectionSecret: {name: '{{ stages.a.outputs.password }}', data: {}} => connectionSecret.name => sensitive
         connectionSecret: {annotations: {k: '{{ stages.a }}'}, data: {}} => connectionSecret.annotations.k => sensitive
         stages: [{name: a}, {name: b, when: has(stages.a.outputs.password)}] => stages[1].when => sensitive
         stages: [{name: a}, {name: b, terraform: {k: '{{ stages.a.outputs.password }}'}}] => stages[1].terraform.k => sensitive",
    );
}

#[test]
fn a_local_that_feeds_a_sensitive_variable_is_sensitive() {
    let fields = |token: &str| {
        format!(
            "locals: {{p: {{k: x}}, alias: '{{{{ locals.p }}}}'}}, status: {{x: $.locals.p}},
             stages: [{{name: a, vars: {{token: '{token}'}}}}]"
        )
    };
    for token in ["{{ locals.p }}", "{{ locals.p.k }}", "{{ locals.alias }}"] {
        assert_sole_fault(token, &faults(&fields(token)), "spec.status.x", "sensitive");
    }
    assert_eq!(faults(&fields("https://{{ locals.p.k }}")), NONE);
}

#[test]
fn free_text_cannot_reach_credentials_or_state() {
    let closed = "claim.metadata.name claim.metadata.namespace claim.kind claim.spec.size \
                  claim.spec.flag claim.spec.tier id ns.labels.team locals.closed";
    let free = "claim claim.spec claim.spec.text claim.spec.list[0] claim.spec.tags.k claim.spec[id] \
                claim.metadata claim.metadata.labels.k claim.metadata.annotations locals.free";
    for field in ["runnerNamespace", "terraform.workspace"] {
        let faults_of = |read: &str| {
            let template = format!("'{{{{ {read} }}}}'");
            let setting = match field.split_once('.') {
                Some((outer, inner)) => format!("{outer}: {{{inner}: {template}}}"),
                None => format!("{field}: {template}"),
            };
            let locals = "locals: {closed: '{{ id }}', free: ['{{ claim.spec.text }}']}";
            faults(&format!("{locals}, {setting}"))
        };
        for read in closed.split(' ') {
            assert_eq!(faults_of(read), NONE, "{read}");
        }
        for read in free.split(' ') {
            assert_sole_fault(read, &faults_of(read), &format!("spec.{field}"), "any text");
        }
    }
    assert_refused(
        "stages: [{name: a, vars: {v: '{{ claim.spec.text }}'}}, {name: b, terraform: {k: '{{ stages.a.outputs.host }}'}}] => stages[1].terraform.k => `claim.spec.text`",
    );
}

#[test]
fn the_runner_namespace_and_deletion_policy_cannot_depend_on_outputs() {
    assert_refused(
        "runnerNamespace: '{{ stages.a.outputs.host }}' => runnerNamespace => before any stage runs
         locals: {p: '{{ stages.a.outputs.host }}'}, stages: [{name: a}, {name: b, deletionPolicy: '{{ locals.p }}'}] => stages[1].deletionPolicy => before any stage runs",
    );
}

#[test]
fn each_limit_allows_its_maximum_and_refuses_one_more() {
    let repeat = |count, item: fn(usize) -> String| (0..count).map(item).collect::<String>();
    let stages = |count| {
        format!(
            "stages: [{}]",
            repeat(count, |n| format!("{{name: s{n}}},"))
        )
    };
    let locals = |count| format!("locals: {{{}}}", repeat(count, |n| format!("l{n}: 1,")));
    let text = |bytes| format!("locals: {{x: {}}}", "a".repeat(bytes));
    let when = |bytes: usize| format!("stages: [{{name: a, when: '{:bytes$}'}}]", "true");
    for (within, over, field, words) in [
        (stages(64), stages(65), "spec.stages", "limit of 64"),
        (locals(256), locals(257), "spec.locals", "limit of 256"),
        (text(65536), text(65537), "spec.locals.x", "limit of 64 KiB"),
        (
            when(4096),
            when(4097),
            "spec.stages[0].when",
            "limit of 4 KiB",
        ),
    ] {
        assert_eq!(faults(&within), NONE);
        assert_sole_fault(field, &faults(&over), field, words);
    }
}

#[test]
fn settings_that_bypass_approval_or_share_a_state_are_refused() {
    assert_refused(
        "stages: [{name: a}, {name: b, renamedFrom: a}] => stages[1].name => also named after `a`
         stages: [{name: a, renamedFrom: my-old}] => stages[0].renamedFrom => not a valid name
         stages: [{name: a, observeOnly: true, deletionPolicy: Retain}] => stages[0].deletionPolicy => never applies
         stages: [{name: a, observeOnly: true, autoApprove: true}] => stages[0].autoApprove => never applies
         deletionPolicy: Retain, terraform: {cloud: {organization: '{{ ns.name }}'}} => stages[0] => save no plan
         deletionPolicy: Retain, terraform: {backendConfig: {disable: true}} => stages[0] => save no plan
         autoApprove: true, terraform: {cloud: {organization: o}} => deletionPolicy => destroys nothing
         autoApprove: true, terraform: {backendConfig: {disable: true}} => deletionPolicy => destroys nothing",
    );
    assert_eq!(
        faults("autoApprove: true, deletionPolicy: Retain, terraform: {cloud: {organization: o}}"),
        NONE
    );
}

#[test]
fn a_variable_is_traced_back_to_the_fields_of_the_claim() {
    let fields = "locals: {disk: '{{ claim.spec.size * 2 }}', unused: '{{ claim.spec.flag }}'},
        reads: {login: {apiVersion: v1, kind: Secret, name: '{{ claim.spec.text }}'}},
        stages: [{name: a, forEach: {items: '{{ claim.spec.list }}'}, vars: {
          v: {disk: '{{ locals.disk }}', name: '{{ claim.metadata.name }}-{{ claim.spec.size }}'},
          w: '{{ item }}', token: '{{ reads.login.data.token }}'}}]";
    let blueprint = compile(fields, "").unwrap();
    let (stage, _) = blueprint.stages().next().unwrap();
    let feeding = |variable| blueprint.fields_feeding(stage, variable);
    assert_eq!(feeding("v"), ["metadata.name", "spec.size"]);
    assert_eq!(feeding("w"), ["spec.list"]);
    assert_eq!(feeding("token"), ["spec.text"]);
    assert_eq!(feeding("unset"), NONE);
}
