//! The bill as one page, for someone who has not read the manual.

use maud::{Markup, html};

use super::{Bill, Line};
use crate::inspect::report::html::document;

const STYLE: &str = include_str!("page.css");
const PARTS: [(&str, &str, &str); 3] = [
    ("job", "Used", "the part of the machines that jobs really worked with"),
    ("blocking", "Requested but unused", "what jobs reserved, and left untouched"),
    ("daemon", "Idle", "machines, or parts of them, that no job had reserved"),
];
const TICKS: u32 = 4;
const MOST_DATES: usize = 10;

pub fn page(bill: &Bill) -> String {
    let body = html! {
        p.quiet { "What batch jobs cost. A node-hour is one machine, paid for one hour." }
        h1 { (bill.headline()) }
        p { (bill.saving()) }
        p { b { "Next step: " } (bill.advice.replace('`', "")) }
        h2 { "Node-hours by day" }
        (chart(&bill.days))
        @for (class, name, meaning) in PARTS { ul.legend { li { i class=(class) {} b { (name) } (meaning) } } }
        (table("Team (namespace)", bill.namespaces.iter().chain([&bill.total]), bill))
        (table("Costliest jobs", bill.workloads.iter(), bill))
    };
    document("What batch jobs cost", STYLE, body)
}

fn chart(days: &[Line]) -> Markup {
    let tick =
        days.iter().map(|day| day.node_hours).fold(f64::EPSILON, f64::max) / f64::from(TICKS);
    let unit = 10_f64.powf(tick.log10().floor());
    let (tick, decimals) = ((tick / unit).ceil() * unit, -unit.log10().min(0.0).round() as usize);
    let height = |hours: f64| format!("height:{:.2}%", 100.0 * hours / tick / f64::from(TICKS));
    html! {
        div.chart role="img" aria-label="Node-hours by day" {
            div.axis { @for step in 0..=TICKS { span { (format!("{:.decimals$}", tick * f64::from(step))) } } }
            @for (index, day) in days.iter().enumerate() {
                div.day title=(format!("{}: {:.2} node-hours", day.name, day.node_hours)) {
                    @for ((class, ..), hours) in PARTS.into_iter().zip([day.used, day.unused, day.idle]) {
                        i class=(class) style=(height(hours)) {}
                    }
                    @if index % days.len().div_ceil(MOST_DATES) == 0 { span { (day.name) } }
                }
            }
        }
    }
}

fn table<'a>(title: &str, lines: impl Iterator<Item = &'a Line>, bill: &Bill) -> Markup {
    let headings =
        ["Node-hours", PARTS[0].1, PARTS[1].1, PARTS[2].1, bill.total.cost.map_or("", |_| "Cost")];
    html! {
        div.scroll { table {
            tr { th { (title) } @for heading in headings { th.number { (heading) } } }
            @for [name, figures @ ..] in lines.map(Line::cells) {
                tr { td { (name) } @for figure in figures { td.number { (figure) } } }
            }
        } }
    }
}
