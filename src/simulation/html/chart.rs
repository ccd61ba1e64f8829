//! The number of nodes over the whole trace.

use std::time::SystemTime;

use maud::{Markup, html};

use super::{Span, WIDTH};
use crate::simulation::outcome::Outcome;

const HEIGHT: f64 = 140.0;
const COLUMNS: usize = 400;

pub fn draw(before: &Outcome, after: &Outcome, marked: Span) -> Markup {
    let times =
        || [before, after].into_iter().flat_map(|it| it.log.nodes.iter().flatten().copied());
    let from = times().min().unwrap_or(marked.from);
    let length = times().max().and_then(|end| end.duration_since(from).ok());
    let whole = Span { from, length: length.unwrap_or(marked.length) };
    let [before, after] = [before, after].map(|it| mean_nodes(&it.log.nodes, whole));
    let top = before.iter().chain(&after).fold(1.0, |most, it| it.max(most));
    let top = (top / 2.0).ceil() * 2.0;
    let outline = |means: &[f64]| {
        let steps = means.iter().zip(1..).map(|(mean, column)| {
            format!(
                "V{:.1}H{}",
                HEIGHT * (1.0 - mean / top),
                WIDTH * f64::from(column) / COLUMNS as f64
            )
        });
        format!("M0 {HEIGHT}{}V{HEIGHT}Z", String::from_iter(steps))
    };
    let (left, right) = (whole.x(marked.from), whole.x(marked.from + marked.length));
    html! {
        ul.legend { li { i.before {} "spread" } li { i.after {} "jobpack" } }
        div.plot {
        p.scale.quiet { span { (top) " nodes" } span { (top / 2.0) } span { "0" } }
        svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label="Nodes over time" {
            path.before d=(outline(&before)) {}
            path.after d=(outline(&after)) {}
            rect.marked x=(left) y="0" width=(format!("{:.1}", right - left)) height=(HEIGHT) {}
        }
        }
        (whole.axis())
    }
}

/// For each column.
fn mean_nodes(nodes: &[[SystemTime; 2]], whole: Span) -> Vec<f64> {
    let mut means = vec![0.0; COLUMNS];
    for life in nodes {
        let [start, end] = life.map(|time| whole.x(time) / WIDTH * COLUMNS as f64);
        for (column, mean) in
            means.iter_mut().enumerate().take(end.ceil() as usize).skip(start as usize)
        {
            *mean += end.min(column as f64 + 1.0) - start.max(column as f64);
        }
    }
    means
}
