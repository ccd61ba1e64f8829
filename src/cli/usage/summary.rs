//! What people are told beside the table.

use jiff::Timestamp;

use crate::cli::count;
use crate::diagnostic::Diagnostic;
use crate::history::History;
use crate::history::promql::Window;
use crate::quantity::{Quantity, Resource};
use crate::usage::document::{Record, Records};
use crate::usage::measure::{Measurements, Rules};
use crate::usage::merge::{Changes, differs};

const WORST_LISTED: usize = 5;
/// A request that is this close to its row is not worth a mention.
const NEAR_ENOUGH: f64 = 0.1;

pub fn written(rows: usize, place: &str, changes: &Changes) -> String {
    let Changes { added, changed, unchanged, kept, expired } = changes;
    format!(
        "Wrote {} to {place}: {added} new, {changed} changed, {unchanged} unchanged, {kept} kept from before; {expired} expired.",
        count(rows, "row", "rows")
    )
}

pub fn warnings(history: &History, window: Window) -> Vec<Diagnostic> {
    let (found, mut warnings) = (&history.measurements, Vec::new());
    if history.begins > window.start {
        let begins = Timestamp::from_second(history.begins).unwrap_or_default();
        let warning = Diagnostic::warning(format!("there is no history before {begins}"));
        warnings.push(
            warning.cure("jobs that ran only earlier are missed; check the server's retention"),
        );
    }
    if !found.containers.is_empty() && !found.has_start_times {
        let warning = Diagnostic::warning(
            "there is no container_start_time_seconds, so short runs are measured roughly or not at all",
        );
        warnings.push(warning.cure("keep that metric in the kubelets' scrape"));
    }
    warnings
}

pub fn findings(found: &Measurements, rows: &Records, rules: Rules) -> String {
    let all = || found.containers.values();
    let measured = count(
        all().map(|evidence| evidence.measured_runs()).sum(),
        "container run",
        "container runs",
    );
    let mut lines =
        vec![format!("Measured {measured}, among {}.", count(found.pods, "pod", "pods"))];

    let too_few = format!(
        "with fewer than {} (--min-runs)",
        count(rules.min_runs, "measured run", "measured runs")
    );
    let left_out = [
        (found.containers.len() - rows.len(), "container", &*too_few),
        (all().map(|evidence| evidence.glimpsed_runs).sum(), "run", "too short to measure"),
        (found.pods_without_owner_series, "pod", "with no owner series"),
        (
            found.pods_not_batch,
            "pod",
            "with no identity: neither a Job's, a Workflow's step nor labelled jobpack.dev/workload",
        ),
    ];
    let left_out = left_out.into_iter().filter(|(number, ..)| *number > 0);
    section(
        &mut lines,
        "Left out",
        left_out.map(|(number, what, why)| {
            format!("{} {why}", count(number, what, &format!("{what}s")))
        }),
    );

    let throttled = found
        .containers
        .iter()
        .filter(|(key, evidence)| evidence.is_throttled() && rows.contains_key(key));
    let throttled = throttled.map(|(key, evidence)| {
        format!("{key}: in {} of {} runs", evidence.throttled_runs, evidence.measured_runs())
    });
    section(
        &mut lines,
        "Throttled, so they need more CPU than their rows say; raise their limits",
        throttled,
    );

    for resource in Resource::ALL.into_iter().filter(|_| found.has_requests) {
        let gaps = gaps(found, rows, resource);
        let under = gaps.iter().rev().take_while(|(gap, _)| *gap > 0.0);
        let over = gaps.iter().take_while(|(gap, _)| *gap < 0.0);
        let text = |(_, line): &(f64, String)| line.clone();
        section(
            &mut lines,
            &format!("Under-asking {resource} most"),
            under.take(WORST_LISTED).map(text),
        );
        section(
            &mut lines,
            &format!("Over-asking {resource} most"),
            over.take(WORST_LISTED).map(text),
        );
    }
    lines.join("\n")
}

/// What each container's row has more than its latest run asked for, from the least to the most.
fn gaps(found: &Measurements, rows: &Records, resource: Resource) -> Vec<(f64, String)> {
    let gap = |(key, row): (_, &Record)| {
        let needs = row.amounts[resource as usize]?;
        let request =
            found.containers.get(key)?.requests[resource as usize].filter(|request| *request > 0.0);
        let asks = request.map_or(Quantity::ZERO, |request| resource.rounded(request));
        let asked = request.map_or("nothing".into(), |_| resource.format(asks));
        let line = format!("{key}: asks {asked}, needs {}", resource.format(needs));
        differs(resource, asks, needs, NEAR_ENOUGH).then(|| (needs.units() - asks.units(), line))
    };
    let mut gaps: Vec<_> = rows.iter().filter_map(gap).collect();
    gaps.sort_by(|a, b| a.0.total_cmp(&b.0));
    gaps
}

fn section(lines: &mut Vec<String>, title: &str, items: impl Iterator<Item = String>) {
    let mut items = items.map(|item| format!("  {item}")).peekable();
    if items.peek().is_some() {
        lines.push(format!("{title}:"));
        lines.extend(items);
    }
}
