//! A comparison in words and tables, for the terminal and for the page.

use std::time::Duration;

use super::comparison::{Change, Comparison};
use super::outcome::Outcome;
use crate::input::words::count;
use crate::k8s::duration;

fn cost(cost: Option<f64>) -> String {
    cost.map_or("-".into(), |cost| format!("{cost:.2}"))
}

impl Outcome {
    fn harm(&self) -> Option<String> {
        let overload =
            format!("puts a node at {:.0}% of its CPU", self.fullest_node_percent.ceil());
        let kills = format!("runs out of memory for {}", count(self.kills, "job", "jobs"));
        let harms = [(self.fullest_node_percent > 100.0, overload), (self.kills > 0, kills)];
        harms
            .into_iter()
            .filter(|(did, _)| *did)
            .map(|(_, harm)| harm)
            .reduce(|a, b| format!("{a} and {b}"))
    }
}

impl Comparison {
    /// The cheapest set-up without jobpack, of those that do no harm if there are any.
    pub fn baseline(&self) -> (&'static str, &Outcome) {
        let rank = |it: &Outcome| (it.harm().is_some(), it.node_hours);
        match rank(&self.spread) < rank(&self.most_allocated) {
            true => ("spread", &self.spread),
            false => ("mostAllocated", &self.most_allocated),
        }
    }

    pub fn headline(&self) -> String {
        let (name, baseline) = self.baseline();
        let (before, after) = (baseline.node_hours, self.jobpack.node_hours);
        let percent = 100.0 * (before - after).abs() / before.max(f64::EPSILON);
        let way = if after <= before { "fewer" } else { "more" };
        let headline = format!(
            "jobpack uses {percent:.0}% {way} node-hours than {name}: {after:.1} against {before:.1}."
        );
        let harms = [("jobpack", &self.jobpack), (name, baseline)];
        harms
            .iter()
            .filter_map(|(name, it)| Some(format!(" {name} {}.", it.harm()?)))
            .fold(headline, |all, it| all + &it)
    }

    /// The cells of the table of outcomes, the headings first.
    pub fn table(&self) -> Vec<[String; 10]> {
        let wait = |seconds| {
            if seconds == 0 { "0s".into() } else { duration::format(Duration::from_secs(seconds)) }
        };
        let row = |name: &str, it: &Outcome| {
            [
                name.to_owned(),
                format!("{:.1}", it.node_hours),
                format!("{:.2}", it.node_hours / self.floor_node_hours.max(0.01)),
                format!("{:.1}", it.empty_node_hours),
                cost(it.cost),
                wait(it.wait_p50_seconds),
                wait(it.wait_p99_seconds),
                it.late_runs.to_string(),
                format!("{:.0}%", it.fullest_node_percent.ceil()),
                it.kills.to_string(),
            ]
        };
        let headings = [
            "PLACEMENT",
            "NODE-HOURS",
            "× FLOOR",
            "EMPTY",
            "COST",
            "WAIT P50",
            "WAIT P99",
            "LATE",
            "FULLEST NODE",
            "KILLS",
        ];
        let mut floor = ["floor", "", "1.00", "-", "", "-", "-", "-", "-", "-"].map(String::from);
        (floor[1], floor[4]) = (format!("{:.1}", self.floor_node_hours), cost(self.floor_cost));
        let named = [
            ("spread", &self.spread),
            ("mostAllocated", &self.most_allocated),
            ("packed", &self.packed),
            ("jobpack", &self.jobpack),
        ];
        let changes = self.changes.iter().map(|it| row(&format!("+ {}", it.change), &it.outcome));
        let rows = named.into_iter().map(|(name, outcome)| row(name, outcome)).chain(changes);
        [headings.map(String::from), floor].into_iter().chain(rows).collect()
    }

    /// What each change would save.
    pub fn savings(&self) -> impl Iterator<Item = String> {
        self.changes.iter().map(|Change { change, saved_node_hours: saved, outcome }| {
            let percent = 100.0 * saved.abs() / self.jobpack.node_hours.max(f64::EPSILON);
            let money = self.jobpack.cost.zip(outcome.cost).map(|(before, after)| before - after);
            let money = money.map(|it| format!(", worth {:.2}", it.abs())).unwrap_or_default();
            let verb = if *saved >= 0.0 { "save" } else { "add" };
            format!("{change} would {verb} {:.1} node-hours ({percent:.0}%){money}.", saved.abs())
        })
    }

    /// The table of spot, and the advice that follows from it.
    pub fn spot_table(&self) -> Option<(Vec<[String; 8]>, String)> {
        let row = |(name, it): (String, &Outcome)| {
            let spot = it.on_spot();
            [
                name,
                format!("{:.1}", it.node_hours),
                format!("{:.0}%", 100.0 * spot.spot_node_hours / it.node_hours.max(0.01)),
                format!("{:.0}%", 100.0 * it.billed_node_hours / self.jobpack.node_hours.max(0.01)),
                cost(it.cost),
                format!("{:.1}", spot.reclaimed_runs),
                format!("{:.1}", spot.runs_reclaimed_twice),
                format!("{:.1}", spot.lost_cpu_hours),
            ]
        };
        let spot = self.spot.as_ref()?;
        let preferring = spot.preferring().map(|it| match &it.max_run_time {
            Some(limit) => (format!("prefer, maxRunTime: {limit}"), &it.outcome),
            None => ("prefer".into(), &it.outcome),
        });
        let extremes = [("no spot".into(), &self.jobpack), ("all spot".into(), &spot.all_spot)];
        let headings = [
            "SPOT",
            "NODE-HOURS",
            "ON SPOT",
            "BILL",
            "COST",
            "RECLAIMED",
            "TWICE",
            "LOST CPU-HOURS",
        ];
        let rows = [headings.map(String::from)]
            .into_iter()
            .chain(extremes.into_iter().chain(preferring).map(row));
        let suggestion = spot
            .suggested_max_run_time
            .as_ref()
            .map_or("no maxRunTime".into(), |it| format!("maxRunTime: {it}"));
        let rule = "the best trade between the bill and lost work";
        Some((rows.collect(), format!("Suggested: {suggestion}, as {rule}.")))
    }

    pub fn workload_table(&self, most: usize) -> Vec<[String; 4]> {
        let rows = self.top_workloads.iter().take(most).map(|it| {
            let [held, floor] = [it.node_hours, it.floor_node_hours].map(|it| format!("{it:.1}"));
            [it.workload.to_string(), it.runs.to_string(), held, floor]
        });
        [["WORKLOAD", "RUNS", "NODE-HOURS", "FLOOR"].map(String::from)]
            .into_iter()
            .chain(rows)
            .collect()
    }
}
