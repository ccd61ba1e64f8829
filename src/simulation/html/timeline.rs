//! Nodes as rows over time, with their jobs stacked in them by CPU.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use maud::{Markup, html};

use super::{Span, WIDTH};
use crate::input::words::count;
use crate::k8s::duration;
use crate::k8s::quantity::Resource;
use crate::simulation::comparison::Study;
use crate::simulation::outcome::{Log, Stay};

/// The longest run of each class, with its style and its words.
pub const LENGTHS: [(Duration, &str, &str); 3] = [
    (Duration::from_mins(10), "short", "up to 10 minutes"),
    (Duration::from_mins(30), "medium", "up to 30 minutes"),
    (Duration::MAX, "long", "over 30 minutes"),
];
/// A node's CPU is drawn as this many stripes.
const STRIPES: usize = 64;
const ROW_HEIGHT: usize = STRIPES + 8;
/// Of a stripe's height to the page's unit.
const FLATNESS: f64 = 0.33;
const MOST_ROWS: usize = 40;

pub fn draw(study: &Study, log: &Log, span: Span) -> Markup {
    // A row is used again once its node has gone.
    let (mut rows_free_at, mut row_of, mut left_out) = (Vec::new(), BTreeMap::new(), 0);
    for (node, [start, end]) in log.nodes.iter().enumerate().filter(|(_, it)| span.overlaps(**it)) {
        match rows_free_at.iter().position(|free| free <= start).unwrap_or(rows_free_at.len()) {
            MOST_ROWS => left_out += 1,
            row => {
                rows_free_at.resize(rows_free_at.len().max(row + 1), *end);
                rows_free_at[row] = *end;
                row_of.insert(node, row);
            }
        }
    }
    let mut stays = Vec::from_iter(log.stays.iter().filter(|it| span.overlaps(it.time)));
    stays.sort_by_key(|it| (it.time[0], std::cmp::Reverse(it.time[1])));
    let mut stripes_free_at = vec![[SystemTime::UNIX_EPOCH; STRIPES]; rows_free_at.len()];
    let height = rows_free_at.len().max(1) * ROW_HEIGHT;
    let bar = |[start, end]: [SystemTime; 2], top: usize, height: usize| {
        format!("M{} {top}H{}v{height}H{0}z", span.x(start), span.x(end))
    };
    html! {
        svg viewBox={ "0 0 " (WIDTH) " " ((height as f64 * FLATNESS).ceil()) } role="img" aria-label="Nodes and their jobs" {
            g transform={ "scale(1 " (FLATNESS) ")" } {
                @for (node, row) in &row_of { path.idle d=(bar(log.nodes[*node], row * ROW_HEIGHT, STRIPES)) {} }
                @for (stay, row) in stays.into_iter().filter_map(|it| Some((it, *row_of.get(&it.node)?))) {
                    @let stripes = take_stripes(study, stay, &mut stripes_free_at[row]);
                    @let bars = stripes.chunk_by(|a, b| a + 1 == *b).map(|it| bar(stay.time, row * ROW_HEIGHT + it[0], it.len()));
                    (job(study, stay, &String::from_iter(bars)))
                }
            }
        }
        @if left_out > 0 { p.quiet { (count(left_out, "more node is", "more nodes are")) " not drawn." } }
    }
}

fn take_stripes(study: &Study, stay: &Stay, free_at: &mut [SystemTime]) -> Vec<usize> {
    let share = stay.requests.get(Resource::Cpu).units() / study.model().node_cpu.units();
    let free = (0..STRIPES).filter(|stripe| free_at[*stripe] <= stay.time[0]);
    let taken = Vec::from_iter(free.take(((share * STRIPES as f64) as usize).max(1)));
    taken.iter().for_each(|stripe| free_at[*stripe] = stay.time[1]);
    taken
}

fn job(study: &Study, stay: &Stay, outline: &str) -> Markup {
    let run = &study.trace().runs[stay.run];
    let class = LENGTHS.iter().find(|(longest, ..)| run.duration <= *longest).map(|it| it.1);
    html! {
        path class=[class] d=(outline) {
            title { (study.trace().workloads[run.workload]) ": " (duration::format(run.duration)) ", " (stay.requests.get(Resource::Cpu).units()) " CPU" }
        }
    }
}
