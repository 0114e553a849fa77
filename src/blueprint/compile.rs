//! Compiles a Composition by parsing it, checking it and putting it in order.

use std::collections::BTreeMap;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition as Crd;
use kube::ResourceExt;

use super::check::{
    DataFlow, check_counts, check_shapes, defaults_faults, duplicate_stages, evaluation_order,
    restriction_faults, stage_faults, trace_data_flow,
};
use super::model::{Blueprint, Node, Packages, Site, StageStep, Step};
use super::parse::{
    CodeByStage, Declarations, ParsedComposition, Parser, find_code, parse_composition,
};
use crate::api::{Composition, JsonMap};
use crate::base::fault::{Fault, FieldPath};
use crate::schema::ClaimSchema;

impl Blueprint {
    /// Compiles a Composition, or returns every fault in it.
    ///
    /// `existing` is the CRD of the claim's kind. Only a Composition that has no schema needs it.
    pub fn compile(
        composition: &Composition,
        existing: Option<&Crd>,
        packages: &Packages,
        site: &Site,
    ) -> Result<Self, Vec<Fault>> {
        let compiled =
            Self::compile_with_warnings(composition, existing, packages, site, &mut Vec::new());
        compiled.map_err(|mut faults| {
            // A mistake that is repeated in one string gives faults that differ only in their
            // spans. The caller shows no source text, so they would all read the same.
            faults.dedup_by(|one, other| one.to_string() == other.to_string());
            faults
        })
    }

    /// Compiles a Composition as [`Self::compile`] does, and adds its `warnings`, even if it also
    /// has faults. Faults that differ only in their spans are all returned.
    pub fn compile_with_warnings(
        composition: &Composition,
        existing: Option<&Crd>,
        packages: &Packages,
        site: &Site,
        warnings: &mut Vec<Fault>,
    ) -> Result<Self, Vec<Fault>> {
        let spec = &composition.spec;
        check_counts(spec).map_err(|fault| vec![fault])?;
        let mut faults = duplicate_stages(spec);
        let schema = if spec.claim.has_schema() {
            ClaimSchema::compile(&spec.claim)
        } else {
            ClaimSchema::of_existing(&spec.claim, existing).map(|it| it.with_spellings_of(spec))
        };
        let schema = match schema {
            Ok(schema) => Some(schema),
            Err(found) => {
                faults.extend(found);
                None
            }
        };
        let code_by_stage = find_code(spec, packages, &mut faults);

        let mut parser = Parser::new(Declarations::of(spec, schema.as_ref(), &code_by_stage));
        let mut parsed = parse_composition(&mut parser, spec, site, &code_by_stage);
        let reads_namespace = parser.reads_namespace;
        faults.extend(parser.faults);
        warnings.extend(parser.warnings);

        for stage in &parsed.stages {
            faults.extend(stage_faults(stage, code_by_stage.get(stage.name.as_str())));
        }
        check_shapes(
            &parsed,
            &parser.declarations,
            parser.deferred,
            &code_by_stage,
            &mut faults,
            warnings,
        );
        warnings.extend(schema.iter().flat_map(ClaimSchema::warnings).cloned());
        let order = evaluation_order(&parsed, &mut faults);
        let flow = trace_data_flow(&mut parsed, &order, &code_by_stage, warnings);
        faults.extend(restriction_faults(&parsed, &flow));
        faults.sort();
        faults.dedup();
        let Some(schema) = schema.filter(|_| faults.is_empty()) else {
            return Err(faults);
        };

        Ok(Self {
            composition: composition.name_any(),
            schema,
            steps: take_steps(&mut parsed, order, code_by_stage, &flow),
            runner_namespace: parsed.runner_namespace,
            gate: parsed.gate,
            required_approvals: (composition.spec.required_approvals)
                .and_then(|count| count.try_into().ok())
                .unwrap_or(1),
            status: parsed.status,
            connection: parsed.connection,
            rollout: parsed.rollout,
            reads_namespace,
        })
    }
}

impl Site {
    /// Returns the faults in the default settings, which every Composition would inherit.
    pub fn faults(&self) -> Vec<Fault> {
        let declarations = Declarations {
            schema: None,
            is_cluster_scoped: false,
            locals: &JsonMap::new(),
            reads: &BTreeMap::new(),
            stages: BTreeMap::new(),
            for_each: None,
        };
        let mut parser = Parser::new(declarations);
        let defaults = parser.settings(&self.terraform_defaults, FieldPath::default());
        let mut faults = parser.faults;
        faults.extend(defaults_faults(&defaults));
        faults
    }
}

/// Moves the locals, reads and stages out of `parsed`, and returns them in the given order.
fn take_steps(
    parsed: &mut ParsedComposition,
    order: Vec<Node>,
    mut code_by_stage: CodeByStage,
    flow: &DataFlow,
) -> Vec<Step> {
    let take_step = |node: Node| {
        let sensitive = flow.is_secret(&node);
        Some(match node {
            Node::Local(name) => Step::Local {
                value: Box::new(parsed.locals.remove(&name)?),
                name,
                sensitive,
            },
            Node::Read(name) => Step::Read(Box::new(parsed.reads.remove(&name)?)),
            Node::Stage(name) => {
                let position = parsed.stages.iter().position(|stage| stage.name == name)?;
                Step::Stage(Box::new(StageStep {
                    stage: parsed.stages.remove(position),
                    code: code_by_stage.remove(name.as_str())?,
                }))
            }
        })
    };
    order.into_iter().filter_map(take_step).collect()
}
