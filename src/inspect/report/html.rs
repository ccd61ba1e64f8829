//! The report as one page with no script, which loads nothing.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{NodeReport, PodReport, Report, cores};
use crate::input::words::{age, count};
use crate::inspect::inventory::{Role, grouped};

const STYLE: &str = include_str!("page.css");
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
/// Above this many, nodes are drawn small and without their names.
const MOST_LARGE_NODES: usize = 24;

/// A page in the report's style, with some more of its own.
pub fn document(title: &str, own_style: &'static str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(STYLE)) (PreEscaped(own_style)) }
            }
            body { (body) }
        }
    };
    page.into_string()
}

pub fn page(report: &Report) -> String {
    let body = html! {
        p.quiet { "jobpack report, as of " (report.as_of) }
        h1 { (report.headline()) }
        @for omission in &report.not_checked { p.notice { (omission) } }
        @for overload in report.nodes.iter().flat_map(|it| &it.overloads) { p.notice { (overload) } }
        @for waiting in &report.waiting_pods { p { (waiting.sentence(report.as_of)) } }
        (drawing(report))
        (rows_and_shadows(report))
        (table(report))
    };
    document("jobpack report", "", body)
}

fn drawing(report: &Report) -> Markup {
    let mut fullest_first: Vec<_> = report.nodes.iter().enumerate().collect();
    fullest_first
        .sort_by(|(_, a), (_, b)| share(b.requested_cpu, b).total_cmp(&share(a.requested_cpu, a)));
    let groups = grouped(fullest_first.into_iter().map(|it| (it.1.group.as_deref(), it)));
    html! {
        ul.legend {
            li { i.blocking {} "pod that holds its node" }
            li { i.job {} "other job pod" }
            li { i.service {} "other pod" }
            li { i.daemon {} "daemon" }
            @if report.fewest_nodes_by_table.is_some() {
                li { i.mark {} "CPU by the table" }
                li { i.mark.over {} "more than the node has" }
            }
            li { i.node.free {} "nothing blocks scale-in" }
        }
        p.quiet { "Each box is a node's CPU, filled with its pods' requests. Click one for its row." }
        div.groups.small[report.nodes.len() > MOST_LARGE_NODES] {
            @for (group, nodes) in groups {
                section {
                    h2 { (group.unwrap_or("no group")) " " span.quiet { (count(nodes.len(), "node", "nodes")) } }
                    div.nodes { @for (index, node) in nodes { (tank(report, index, node)) } }
                }
            }
        }
    }
}

/// In percent of the node.
fn share(millicores: u64, node: &NodeReport) -> f64 {
    100.0 * millicores as f64 / node.allocatable_cpu.max(1) as f64
}

fn tank(report: &Report, index: usize, node: &NodeReport) -> Markup {
    let since = node.held_since().map(|it| format!(", for {}", age(it, report.as_of)));
    let usage = format!("{} of {} CPU", cores(node.requested_cpu), cores(node.allocatable_cpu));
    let title =
        format!("{}: {usage}; held by {}{}", node.name, node.held_by(), since.unwrap_or_default());
    let table = node.table_cpu.filter(|cpu| *cpu != node.requested_cpu).map(|cpu| share(cpu, node));
    html! {
        a href={ "#node-" (index) } title=(title) {
            span.node.free[node.blockers.is_empty()] {
                @for pod in &node.pods {
                    i class=(class(pod)) style=(format!("height:{:.1}%", share(pod.requested_cpu, node)))
                        title={ (pod.name) ": " (pod.requested_cpu) "m on " (node.name) } {}
                }
                @if let Some(table) = table {
                    i.mark.over[node.is_overloaded()] style=(format!("bottom:{:.1}%", table.min(100.0))) {}
                }
            }
            span.label { b { (node.name) } (usage) }
        }
    }
}

fn class(pod: &PodReport) -> &'static str {
    match pod.role {
        _ if pod.is_blocking => "blocking",
        Role::Job => "job",
        Role::Service => "service",
        Role::Daemon => "daemon",
    }
}

fn rows_and_shadows(report: &Report) -> Markup {
    html! {
        @match report.workloads_without_row.as_deref() {
            None => p.quiet { "No usage table was read." },
            Some([]) => p.quiet { "Every job's workload has a row in the usage table." },
            Some(all) => details open[all.len() <= 10] {
                summary { (count(all.len(), "workload has", "workloads have")) " no row, and so no measured requests" }
                ul { @for it in all { li { (it.namespace) "/" (it.workload) " " span.quiet { (count(it.pods, "pod", "pods")) } } } }
            },
        }
        @for change in &report.shadow { p { (change) } }
    }
}

fn table(report: &Report) -> Markup {
    html! {
        h2 { "What blocks scale-in" }
        dl { @for reason in report.reasons() { dt { (reason.into_str()) } dd { (reason.advice()) } } }
        div.scroll { table {
            thead { tr {
                th { "Node" } th { "Group" }
                @for heading in ["Jobs", "CPU", "Requested", "Table"] { th.number { (heading) } }
                th { "Held for" } th { "By" }
            } }
            tbody { @for (index, node) in report.nodes.iter().enumerate() { (row(report, index, node)) } }
        } }
    }
}

fn row(report: &Report, index: usize, node: &NodeReport) -> Markup {
    let pods = Vec::from_iter(
        node.blockers.iter().filter_map(|it| Some((it, it.pod.as_ref()?, it.since?))),
    );
    html! {
        tr id={ "node-" (index) } {
            th scope="row" { (node.name) }
            td { (node.group.as_deref().unwrap_or_default()) }
            td.number { (node.job_pods) }
            td.number { (cores(node.allocatable_cpu)) }
            td.number { (cores(node.requested_cpu)) }
            td.number.notice[node.is_overloaded()] { (node.table_cpu.map(cores).unwrap_or_default()) }
            td { @if let Some(since) = node.held_since() { time title=(since) { (age(since, report.as_of)) } } }
            td {
                @if pods.len() < 2 { (node.held_by()) } @else {
                    details {
                        summary { (node.held_by()) }
                        ul { @for (it, pod, since) in pods { li { (it.reason.into_str()) " " (pod) ", " (age(since, report.as_of)) } } }
                    }
                }
            }
        }
    }
}
