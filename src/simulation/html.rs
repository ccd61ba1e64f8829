//! The comparison as one page with no script, which loads nothing.

mod chart;
mod timeline;

use std::time::{Duration, SystemTime};

use maud::{Markup, html};

use self::timeline::LENGTHS;
use super::comparison::{Comparison, Study};
use super::trace::Trace;
use crate::inspect::report::html::document;
use crate::pacing::timestamp;

/// Jobs are drawn for a part of the trace only, or none could be told from the next.
const LONGEST_SPAN: Duration = Duration::from_hours(3);
const MOST_RUNS_DRAWN: usize = 2500;
const WIDTH: f64 = 1200.0;
const TERMS: [(&str, &str); 8] = [
    ("floor", "Every node is full, and costs nothing while empty. No cluster reaches this."),
    ("spread", "Kubernetes as it comes, which spreads jobs over all nodes."),
    (
        "mostAllocated",
        "Each job on the fullest node. This is the best that a cluster gets for free.",
    ),
    ("packed", "jobpack, if it knew no run times."),
    ("jobpack", "jobpack under your policies. Each row with a + adds one change to that."),
    ("node-hours", "One node, paid for one hour. EMPTY is the part in which a node had no job."),
    (
        "wait",
        "Until a job has its node: for half of the jobs, and for 99 in 100. LATE counts missed windows.",
    ),
    (
        "fullest node",
        "The most CPU that one node's jobs wanted. KILLS counts the jobs that ran out of memory.",
    ),
];

/// A stretch of time that is drawn across the page.
#[derive(Clone, Copy)]
struct Span {
    from: SystemTime,
    length: Duration,
}

impl Span {
    /// A busy one, late enough for run times to have been learned.
    fn of_interest(trace: &Trace) -> Self {
        let (runs, lead) = (&trace.runs, Duration::from_mins(5));
        let end_of = |first: usize| {
            runs.partition_point(|it| it.submitted < runs[first].submitted + LONGEST_SPAN - lead)
        };
        let first = (runs.len() / 2..runs.len()).rev().max_by_key(|first| end_of(*first) - first);
        let Some(first) = first else { return Self { from: SystemTime::UNIX_EPOCH, length: lead } };
        let from = runs[first].submitted - lead;
        let crowded =
            runs.get(first + MOST_RUNS_DRAWN).and_then(|it| it.submitted.duration_since(from).ok());
        Self { from, length: crowded.unwrap_or(LONGEST_SPAN).clamp(LONGEST_SPAN / 4, LONGEST_SPAN) }
    }

    fn x(self, time: SystemTime) -> f64 {
        let since = time.duration_since(self.from).unwrap_or_default();
        (WIDTH * since.div_duration_f64(self.length).min(1.0) * 10.0).round() / 10.0
    }

    fn overlaps(self, [start, end]: [SystemTime; 2]) -> bool {
        start < self.from + self.length && end > self.from
    }

    fn axis(self) -> Markup {
        let label = |sixth: u32| {
            timestamp(self.from + self.length * sixth / 6).strftime("%b %d %H:%M").to_string()
        };
        html! { p.axis.quiet { @for sixth in 0..=6 { span { (label(sixth)) } } } }
    }
}

pub fn page(study: &Study, comparison: &Comparison) -> String {
    let span = Span::of_interest(study.trace());
    let plays = [("Before: spread", &comparison.spread), ("After: jobpack", &comparison.jobpack)];
    let body = html! {
        p.quiet { "jobpack simulate, " (comparison.runs) " runs" }
        h1 { (comparison.headline()) }
        (table(&comparison.table()))
        dl { @for (term, meaning) in TERMS { dt { (term) } dd { (meaning) } } }
        @for saving in comparison.savings() { p { (saving) } }
        @if let Some((rows, advice)) = comparison.spot_table() { (table(&rows)) p { (advice) } }
        @for note in &comparison.notes { p.quiet { (note) } }
        h2 { "Nodes over the whole trace" }
        (chart::draw(&comparison.spread, &comparison.jobpack, span))
        h2 { "The nodes and their jobs, in the marked part" }
        ul.legend {
            li { i.idle {} "a node that is paid for" }
            @for (_, class, words) in LENGTHS { li { i class=(class) {} "a job of " (words) } }
        }
        p.quiet { "Each row is one node's CPU. Point at a job for its name. Times are in UTC." }
        @for (title, outcome) in plays {
            h3 { (title) }
            (timeline::draw(study, &outcome.log, span))
            (span.axis())
        }
        h2 { "The workloads that hold the most node-hours" }
        (table(&comparison.workload_table(usize::MAX)))
    };
    document("jobpack simulate", include_str!("html/page.css"), body)
}

fn table<const N: usize>(rows: &[[String; N]]) -> Markup {
    html! {
        div.scroll { table.figures {
            @for (index, row) in rows.iter().enumerate() {
                tr { @for cell in row { @if index == 0 { th { (cell) } } @else { td { (cell) } } } }
            }
        } }
    }
}
