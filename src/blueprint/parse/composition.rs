//! Parses all the fields of a Composition's `spec` other than `claim`.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::code::CodeByStage;
use super::connection::parse_connection;
use super::declarations::Scope;
use super::names::check_name;
use super::parser::Parser;
use super::providers::parse_shared_providers;
use super::reads::parse_read;
use super::rollout::parse_rollout;
use super::stage::{Inherited, parse_deny, parse_gate, parse_policy_template, parse_stage};
use super::status::parse_status;
use crate::api::CompositionSpec;
use crate::base::fault::{FieldPath, Problem};
use crate::blueprint::model::{
    Connection, DEFAULTS_ROOT, Fields, Gate, ObjectRead, Rollout, Site, Stage, Tree,
    parse_namespace, stage_path,
};

/// A Composition that has been parsed, but not yet checked as a whole or put in order.
pub struct ParsedComposition {
    pub locals: Fields,
    /// The reads, by name. One whose kind cannot be read is left out.
    pub reads: BTreeMap<String, ObjectRead>,
    /// The stages, in the order in which they were written.
    pub stages: Vec<Stage>,
    pub runner_namespace: Tree,
    /// The Composition's own `autoApprove`.
    pub gate: Gate,
    pub status: Tree,
    pub connection: Option<Connection>,
    pub rollout: Rollout,
}

/// Parses a Composition. The result is usable only if the parser has no faults afterwards.
pub fn parse_composition(
    parser: &mut Parser,
    spec: &CompositionSpec,
    site: &Site,
    code_by_stage: &CodeByStage,
) -> ParsedComposition {
    let path = |field: &str| FieldPath::dotted("spec").key(field);
    for name in spec.locals.keys() {
        parser.report(check_name(name), &path("locals").key(name));
    }
    let deny = parse_deny(parser, &spec.deny, &path("deny"));
    let engine = spec
        .engine
        .or(site.engines.first().copied())
        .unwrap_or_default();
    if !site.engines.contains(&engine) {
        let cause = format!("the engine {engine} is not turned on");
        let remedy = "add it to the controller's --engines, which is the chart's `engines`";
        parser
            .faults
            .push(Problem::new(cause, remedy).at(&path("engine")));
    }
    let inherited = Inherited {
        engine,
        settings: vec![
            Arc::new(parser.settings(&site.terraform_defaults, FieldPath::dotted(DEFAULTS_ROOT))),
            Arc::new(parser.settings(&spec.terraform, path("terraform"))),
        ],
        providers: parse_shared_providers(parser, spec, code_by_stage),
        deletion_policy: parse_policy_template(
            parser,
            &spec.deletion_policy,
            path("deletionPolicy"),
        ),
        gate: parse_gate(
            parser,
            spec.auto_approve.as_ref(),
            &path("autoApprove"),
            deny,
        ),
    };
    let namespace = spec
        .runner_namespace
        .as_ref()
        .unwrap_or(&site.runner_namespace);
    let runner_namespace = parser.template(namespace, &path("runnerNamespace"), Scope::Claim);
    if let Tree::Constant(name) = &runner_namespace {
        parser.report(parse_namespace(Some(name)), &path("runnerNamespace"));
    }
    let mut stages = Vec::new();
    for (index, stage) in spec.stages.iter().enumerate() {
        let code = code_by_stage.get(stage.name.as_str());
        stages.push(parse_stage(
            parser,
            stage,
            stage_path(index),
            code,
            &inherited,
        ));
    }
    let locals = parser.fields(&spec.locals, &path("locals"), Scope::Claim);
    let mut reads = BTreeMap::new();
    for (name, read) in &spec.reads {
        if let Some(read) = parse_read(parser, name, read) {
            reads.insert(name.clone(), read);
        }
    }
    let status = parse_status(parser, &spec.status);
    let connection = spec
        .connection_secret
        .as_ref()
        .map(|secret| parse_connection(parser, secret));
    let rollout = parse_rollout(parser, spec.rollout.as_ref());
    // `match` is parsed here only to find its faults. `render::Matcher` evaluates it.
    if let Some(rule) = &spec.r#match {
        parser.condition(rule, &path("match"), Scope::Selection);
    }
    ParsedComposition {
        locals,
        reads,
        stages,
        runner_namespace,
        gate: inherited.gate,
        status,
        connection,
        rollout,
    }
}
