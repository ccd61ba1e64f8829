//! Gathers recommendations into rows, whichever tool made them.

use std::collections::{BTreeMap, BTreeSet};

use crate::input::diagnostic::Diagnostic;
use crate::input::source::Site;
use crate::k8s::names;
use crate::k8s::quantity::{CPU, MEMORY, Quantity, Resource};
use crate::usage::document::{Key, Records, can_be_workload};
use crate::workload::metadata::{self, ReportedPod};
use crate::workload::recognition::Recognition;

/// What a tool recommends for one container.
pub(super) struct Recommendation<'a> {
    pub(super) namespace: &'a str,
    pub(super) kind: &'a str,
    pub(super) name: &'a str,
    pub(super) container: &'a str,
    /// Of the object. A framework gives its Jobs the labels and annotations of their pods.
    pub(super) values: BTreeMap<metadata::Key, String>,
    /// By resource.
    pub(super) amounts: [Option<Quantity>; 2],
}

#[derive(Debug, Default)]
pub struct Import {
    pub records: Records,
    /// Containers that were left out for their workload's kind.
    pub other_kinds: BTreeMap<String, usize>,
    pub without_advice: usize,
    /// Containers of a framework's Jobs, without the labels that would name their workload.
    pub lacking_labels: usize,
    /// Containers that share their row with an earlier one.
    pub merged: usize,
    /// KRR's groups of Jobs. It names each `label=value`, which only an annotation can lead a pod to.
    pub groups: BTreeSet<String>,
    takes_all_kinds: bool,
}

impl Import {
    pub fn new(takes_all_kinds: bool) -> Self {
        Self { takes_all_kinds, ..Self::default() }
    }

    pub(super) fn add(
        &mut self,
        recommendation: &Recommendation<'_>,
        site: impl FnOnce() -> Site,
    ) -> Result<(), Diagnostic> {
        let is_kind = |kind| recommendation.kind.eq_ignore_ascii_case(kind);
        if !(["Job", "CronJob", "GroupedJob"].into_iter().any(is_kind) || self.takes_all_kinds) {
            *self.other_kinds.entry(recommendation.kind.to_owned()).or_default() += 1;
            return Ok(());
        }
        if recommendation.amounts == [None; 2] {
            self.without_advice += 1;
            return Ok(());
        }
        let owners = [("Job".into(), recommendation.name.into())].into();
        let pod =
            ReportedPod { owners, values: recommendation.values.clone(), name: String::new() };
        let recognition =
            if is_kind("Job") { Recognition::of(&pod) } else { Recognition::default() };
        let lasting = recognition.lasting_name(&pod);
        if lasting.is_none() && recognition.is_named_by_labels() {
            self.lacking_labels += 1;
            return Ok(());
        }
        let key = Key {
            namespace: recommendation.namespace.to_owned(),
            workload: lasting.map_or_else(|| recommendation.name.to_owned(), String::from),
            container: recommendation.container.to_owned(),
        };
        let checks = [
            ("namespace", &key.namespace, names::is_dns_label(&key.namespace)),
            ("workload", &key.workload, can_be_workload(&key.workload)),
            ("container", &key.container, names::is_dns_label(&key.container)),
        ];
        if let Some((what, name, _)) = checks.into_iter().find(|(.., is_valid)| !is_valid) {
            let problem = match name.is_empty() {
                true => format!("the {what} is missing"),
                false => format!("`{name}` cannot be the name of a {what}"),
            };
            return Err(Diagnostic::error(problem).at(site()).cure(names::DNS_NAME_RULE));
        }
        self.groups.extend(is_kind("GroupedJob").then(|| key.workload.clone()));
        self.merged += usize::from(self.records.contains_key(&key));
        let amounts = &mut self.records.entry(key).or_default().amounts;
        *amounts =
            [CPU, MEMORY].map(|resource| amounts[resource].max(recommendation.amounts[resource]));
        Ok(())
    }
}

/// Reads cores, bytes or a quantity. Tools write zero, `?` or `unset` where they have no advice.
pub(super) fn amount(resource: Resource, text: &str) -> Result<Option<Quantity>, Diagnostic> {
    if ["", "?", "unset", "none", "nan"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
        return Ok(None);
    }
    // As a quantity, 0.30000000000000004 would be rounded up to 301m.
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
    let units = number.or_else(|| text.parse().ok().map(Quantity::units)).ok_or_else(|| {
        Diagnostic::error(format!("{resource} `{text}` is not an amount"))
            .cure("export the file again, or write a quantity such as `250m` or `512Mi`")
    })?;
    Ok((units > 0.0).then(|| resource.rounded(units)))
}
