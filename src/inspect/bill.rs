//! What the jobs have cost, what jobpack has saved, and what would save more. No I/O.

pub mod html;

use std::collections::BTreeMap;

use jiff::civil::Date;
use serde::Serialize;

use crate::cost::{Charge, Ledger, Payer};

const MOST_WORKLOADS: usize = 10;
/// Less than this on either side of enforcement, and a comparison shows only chance.
const LEAST_CPU_HOURS: f64 = 1.0;
/// Of the sum of the namespaces that are too small for a row, and the nodes that never had a job.
const OTHERS: &str = "(others)";

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Bill {
    pub total: Line,
    /// The costliest first, as are the workloads.
    pub namespaces: Vec<Line>,
    pub workloads: Vec<Line>,
    pub days: Vec<Line>,
    /// Node-hours for each CPU-hour that jobs used.
    pub before_enforcement: Option<f64>,
    pub under_enforcement: Option<f64>,
    pub advice: String,
}

/// In node-hours.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Line {
    pub name: String,
    pub node_hours: f64,
    pub used: f64,
    pub unused: f64,
    pub idle: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

impl Line {
    fn new(name: String, charge: Charge, price: Option<f64>) -> Self {
        let hours = charge.map(|seconds| seconds / 3600.0);
        let (node_hours, cost) = (hours.total(), price.map(|price| price * hours.total()));
        Self { name, node_hours, used: hours.used, unused: hours.unused, idle: hours.idle(), cost }
    }

    /// Its name, node-hours, the three parts, and its cost.
    pub fn cells(&self) -> [String; 6] {
        let [all, used, unused, idle] =
            [self.node_hours, self.used, self.unused, self.idle].map(|it| format!("{it:.2}"));
        [
            self.name.clone(),
            all,
            used,
            unused,
            idle,
            self.cost.map(|it| format!("{it:.2}")).unwrap_or_default(),
        ]
    }
}

impl Bill {
    /// `None` if the ledger has nothing from `first_day` on.
    pub fn of(ledger: &Ledger, first_day: Date, price: Option<f64>) -> Option<Self> {
        let rows = ledger.rows().filter(|(day, ..)| *day >= first_day);
        let lines = |name: fn(Date, &Payer) -> Option<String>| {
            let mut sums = BTreeMap::<_, Charge>::new();
            for (name, charge) in
                rows.clone().filter_map(|(day, payer, charge)| Some((name(day, payer)?, charge)))
            {
                *sums.entry(name).or_default() += charge;
            }
            Vec::from_iter(sums.into_iter().map(|(name, charge)| Line::new(name, charge, price)))
        };
        let mut namespaces = lines(|_, it| {
            Some(if it.namespace.is_empty() { OTHERS } else { &it.namespace }.into())
        });
        let mut workloads = lines(|_, it| {
            (!it.workload.is_empty()).then(|| format!("{}/{}", it.namespace, it.workload))
        });
        for lines in [&mut namespaces, &mut workloads] {
            lines.sort_by(|a, b| b.node_hours.total_cmp(&a.node_hours));
        }
        workloads.truncate(MOST_WORKLOADS);
        let total =
            Some(Charge::from_iter(rows.clone().map(|row| row.2))).filter(|it| it.total() > 0.0)?;
        let enforced =
            Charge::from_iter(rows.clone().filter(|row| row.1.is_enforced).map(|row| row.2));
        let rate = |it: Charge| (it.cpu >= LEAST_CPU_HOURS * 3600.0).then(|| it.total() / it.cpu);
        Some(Self {
            total: Line::new("total".into(), total, price),
            namespaces,
            workloads,
            days: lines(|day, _| Some(day.to_string())),
            before_enforcement: rate(ledger.before_enforcement()),
            under_enforcement: rate(enforced),
            advice: advice(total, enforced),
        })
    }

    pub fn headline(&self) -> String {
        let [first, last] =
            [self.days.first(), self.days.last()].map(|day| day.map_or("", |it| &it.name));
        let days =
            if first == last { format!("On {first}") } else { format!("From {first} to {last}") };
        let cost =
            self.total.cost.map(|cost| format!(", which cost {cost:.2}")).unwrap_or_default();
        format!("{days}, jobs took {:.2} node-hours{cost}.", self.total.node_hours)
    }

    pub fn saving(&self) -> String {
        match (self.before_enforcement, self.under_enforcement) {
            (Some(before), Some(after)) => format!(
                "The same work takes {:.0}% {} node-hours than before jobpack was enforced: {after:.3} for each CPU-hour \
                 that jobs use, against {before:.3}.",
                100.0 * (1.0 - after / before).abs(),
                if after <= before { "fewer" } else { "more" }
            ),
            (_, None) => "No saving can be measured yet, since too few jobs have run under an enforcing policy.".into(),
            (None, _) => "No saving can be measured, since too few jobs were seen before enforcement began. Some days in \
                shadow mode give that baseline, and `jobpack simulate` gives an estimate.".into(),
        }
    }
}

fn advice(total: Charge, enforced: Charge) -> String {
    let spare_cure = match enforced.total() < total.total() / 2.0 {
        true => "Enforce a policy that packs",
        false => "Let jobs wait, with pace.startWithin",
    };
    let changes = [
        (
            total.empty,
            "Remove empty nodes sooner, with a shorter scale-down delay in the autoscaler",
            "nodes that had no job",
        ),
        (
            total.unused,
            "Lower the jobs' requests, with the recipe lean.yaml",
            "room that jobs requested and did not use",
        ),
        (total.spare, spare_cure, "free room beside running jobs"),
    ];
    let (seconds, cure, cause) =
        changes.into_iter().fold(changes[0], |most, it| if it.0 > most.0 { it } else { most });
    format!(
        "{cure}. That would save most, since {:.0}% of the node-hours went to {cause}.",
        100.0 * seconds / total.total()
    )
}

#[test]
fn the_saving_compares_the_time_before_enforcement_with_that_under_it() {
    let before = "2027-01-01,a,old,false,3600,7200,0,0,57600\n";
    let under = "2027-01-09,a,<new>,true,3600,0,0,3600,57600\n2027-01-09,b,,true,0,0,900,0,0\n";
    let bill =
        |csv: &str| Bill::of(&Ledger::read(csv.as_bytes()), Date::constant(2027, 1, 5), Some(2.0));
    let whole = bill(&format!("{before}{under}")).unwrap();
    assert_eq!(whole.headline(), "On 2027-01-09, jobs took 2.25 node-hours, which cost 4.50.");
    assert!(whole.saving().starts_with("The same work takes 25% fewer"), "{}", whole.saving());
    assert!(whole.advice.starts_with("Remove empty nodes sooner"));
    assert!(html::page(&whole).contains("a/&lt;new&gt;"));
    assert!(bill(under).unwrap().saving().contains("before enforcement began"));
    assert!(bill(before).is_none());
}
