//! Policies in the form that the engine runs.
//!
//! `format` is the file as people write it. `compile` turns it into these types and refuses
//! whatever could make a pod invalid, so the engine has nothing left to validate.

mod action;
mod bin_pack;
mod compile;
mod compiled;
mod documents;
pub mod files;
mod format;
mod index;
pub(crate) mod lenient;
pub(crate) mod lint;
pub mod pace;
pub mod schedule;
mod scope;
mod set;
mod spot;
pub mod test;
mod warning;

pub(crate) use self::action::{Action, ActionSet};
pub(crate) use self::bin_pack::{BinPack, Cap};
pub(crate) use self::compile::reserved_for;
pub(crate) use self::compiled::{DefaultRequest, Pace, Policy, Sizing};
pub(crate) use self::format::off_hours::document_of;
pub(crate) use self::format::{Direction, Mode, SpotMode, SpotProvider};
pub(crate) use self::scope::{BATCH, Candidate, Clause, Mismatch};
pub use self::set::PolicySet;
pub(crate) use self::set::parse_schedules;
pub(crate) use self::spot::{OffSpot, Spot, SpotSettings};

/// The JSON Schema of a policy or a schedule, for editors.
pub(crate) fn json_schema() -> schemars::Schema {
    // Draft 7 is the newest that the YAML language server fully supports.
    let mut generator = schemars::generate::SchemaSettings::draft07().into_generator();
    schemars::json_schema!({
        "$schema": generator.settings().meta_schema,
        "title": "jobpack Policy or OffHours",
        "if": {"properties": {"kind": {"const": format::off_hours::KIND}}, "required": ["kind"]},
        "then": generator.subschema_for::<format::off_hours::Document>(),
        "else": generator.subschema_for::<format::Document>(),
        "definitions": generator.take_definitions(true),
    })
}

/// Test policies from their `spec` alone, named `p0`, `p1` and so on.
#[cfg(test)]
pub(crate) fn from_specs(
    specs: &[&str],
) -> Result<PolicySet, Vec<crate::input::diagnostic::Diagnostic>> {
    let documents = specs.iter().enumerate().map(|(index, spec)| {
        let spec = spec.replace('\n', "\n  ");
        format!("apiVersion: jobpack.dev/v1\nkind: Policy\nmetadata: {{name: p{index}}}\nspec:\n  {spec}\n")
    });
    PolicySet::parse(&[crate::input::source::Source::new(
        "test.yaml",
        documents.collect::<Vec<_>>().join("---\n"),
    )])
}

#[cfg(test)]
mod tests;
