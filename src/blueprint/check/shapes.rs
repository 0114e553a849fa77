//! Runs the checks that need the shapes of values, once every local has been parsed.
//!
//! A shape is what is known about a value's type without a claim. Shapes reveal misspelt fields of
//! locals, aliases and items, values that do not fit a variable's type, and the lints.

use super::lints;
use super::types::TypeMismatches;
use crate::base::fault::Fault;
use crate::blueprint::model::{Readable, Stage, StageCode, Tree};
use crate::blueprint::parse::{
    CodeByStage, Declarations, DeferredChecks, METADATA_FIELDS, PLAN_FIELDS, ParsedComposition,
};
use crate::expr::{Shape, Shapes};
use crate::schema::ClaimSchema;

/// Runs the checks that the parser deferred, the lints, and the type checks of variables.
pub fn check_shapes(
    composition: &ParsedComposition,
    declarations: &Declarations,
    deferred: DeferredChecks,
    code_by_stage: &CodeByStage,
    faults: &mut Vec<Fault>,
    warnings: &mut Vec<Fault>,
) {
    let mut shapes = declared_shapes(declarations);
    shapes.set("locals", Tree::shape_of_fields(&composition.locals));
    for access in deferred.field_accesses {
        shapes.set("item", access.item);
        if let Err(problem) = shapes.check_field(&access.parent, &access.name) {
            faults.push(problem.within(access.span).at(&access.path));
        }
    }
    shapes.set("item", Shape::Unknown);
    for (path, sides) in deferred.comparisons {
        let Some(problem) = lints::never_equal(&shapes, &sides) else {
            continue;
        };
        // A test of the plan that is never true could approve every plan, so it is a fault.
        if sides.iter().any(is_part_of_plan) {
            faults.push(problem.at(&path));
        } else {
            warnings.push(problem.at(&path));
        }
    }
    for (path, result) in deferred.conditions {
        if let Some(problem) = lints::not_a_condition(&shapes, &result) {
            faults.push(problem.at(&path));
        }
    }
    for stage in &composition.stages {
        faults.extend(lints::invalid_items(&shapes, stage));
        // Stages share the Composition's policy, so two can give the same warning.
        if let Some(warning) = lints::invalid_policy(&shapes, &stage.deletion_policy)
            && !warnings.contains(&warning)
        {
            warnings.push(warning);
        }
    }
    for stage in &composition.stages {
        if let Some(code) = code_by_stage.get(stage.name.as_str()) {
            let mismatches = variable_mismatches(&mut shapes, stage, code);
            faults.extend(mismatches.faults);
            warnings.extend(mismatches.dropped);
        }
    }
}

fn is_part_of_plan(shape: &Shape) -> bool {
    shape
        .as_looped_read()
        .is_some_and(|read| read.root == "plan")
}

/// Checks each of the stage's `vars` against the type that the module declares for it.
fn variable_mismatches(shapes: &mut Shapes, stage: &Stage, code: &StageCode) -> TypeMismatches {
    let item = stage.each.as_ref().map(|each| each.items.item_shape());
    shapes.set("item", item.unwrap_or_default());
    let mut all = TypeMismatches::default();
    for (name, value) in &stage.vars {
        if let Some(type_) = code.types.get(name) {
            let path = stage.path.key("vars").key(name);
            all.extend(TypeMismatches::of_shape(
                shapes,
                &value.shape(),
                type_,
                &path,
            ));
        }
    }
    all
}

/// Returns the shape of every top-level name other than `locals` and `item`.
fn declared_shapes(declarations: &Declarations) -> Shapes {
    let mut shapes = Shapes::default();
    let spec = declarations
        .schema
        .map(ClaimSchema::spec_shape)
        .unwrap_or_default();
    shapes.set(
        "claim",
        object_shape(&["apiVersion", "kind", "metadata", "spec"], &spec),
    );
    shapes.set(
        "ns",
        object_shape(&["name", "labels", "annotations"], &spec),
    );
    shapes.set("original", object_shape(&["name", "namespace"], &spec));
    shapes.set("stage", object_shape(&["name", "id"], &spec));
    shapes.set("id", Shape::text());
    shapes.set("key", Shape::text());
    let plan = PLAN_FIELDS
        .iter()
        .map(|field| (*field, plan_field_shape(field)));
    shapes.set("plan", Shape::object(plan));
    let reads = declarations.reads.iter().map(|(name, read)| {
        let readable = Readable::of(&read.api_version, &read.kind);
        let shape = readable.map(|readable| object_shape(&readable.fields(), &Shape::Unknown));
        (name, shape.unwrap_or_default())
    });
    shapes.set("reads", Shape::object(reads));
    let stages = declarations.stages.iter().map(|(name, declared)| {
        let outputs = declared
            .module
            .map(|module| Shape::object(module.outputs.keys().map(|name| (name, Shape::Unknown))));
        let instance = Shape::object([("outputs", outputs.unwrap_or_default())]);
        if declared.has_for_each {
            (*name, Shape::object([("each", Shape::map(instance))]))
        } else {
            (*name, instance)
        }
    });
    shapes.set("stages", Shape::object(stages));
    shapes
}

/// Returns the shape of a Kubernetes object that has these fields. `spec` is the shape of its spec.
fn object_shape(fields: &[&str], spec: &Shape) -> Shape {
    let shape_of = |field: &str| match field {
        "metadata" => object_shape(METADATA_FIELDS, spec),
        "labels" | "annotations" | "data" | "binaryData" => Shape::map(Shape::text()),
        "spec" => spec.clone(),
        "status" => Shape::Unknown,
        _ => Shape::text(),
    };
    Shape::object(fields.iter().map(|field| (*field, shape_of(field))))
}

/// Returns the shape of one field of `plan`.
fn plan_field_shape(field: &str) -> Shape {
    let one_of = |words: &[&str]| {
        Shape::OneOf(
            words
                .iter()
                .map(|word| Shape::of(&(*word).into()))
                .collect(),
        )
    };
    let actions = [
        "delete", "replace", "forget", "update", "create", "import", "move",
    ];
    match field {
        "resources" => Shape::list(Shape::object([
            ("address", Shape::text()),
            ("type", Shape::text()),
            ("action", one_of(&actions)),
        ])),
        "cause" => one_of(&["create", "update", "drift", "remove"]),
        _ => Shape::Number,
    }
}
