//! What a pod asks for by itself, roughly. Unlike jobs can share a name, as the rules of a workflow do. Their
//! requests then tell them apart, so each size learns a row of its own.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use crate::k8s::names;
use crate::k8s::pod::Pod;
use crate::k8s::quantity::{CPU, MEMORY, ParseError, Quantity, Resource};
use crate::k8s::summary::PodSummary;

/// The annotation of that name: by container and resource, and `null` where there was no request.
pub type OriginalRequests<'a> = BTreeMap<&'a str, BTreeMap<&'a str, Option<&'a str>>>;

/// Begins the end of the workload name of every size but the first that was seen.
pub const SEPARATOR: char = '@';

/// By resource, the largest request of any container, to one digit. So an injected sidecar changes nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SizeClass([Quantity; 2]);

impl SizeClass {
    pub fn of_pod(pod: &Pod<'_>) -> Self {
        let containers = pod.spec.containers.iter().map(|it| {
            (
                &*it.name,
                Resource::ALL
                    .map(|resource| it.request(resource).ok().flatten().unwrap_or_default()),
            )
        });
        Self::of(own_requests(containers, pod.annotation(names::ORIGINAL_REQUESTS)))
    }

    pub fn of_summary(pod: &PodSummary) -> Self {
        let containers =
            pod.spec.containers.iter().map(|it| (&*it.name, it.resources.requests.amounts()));
        Self::of(own_requests(containers, pod.annotation(names::ORIGINAL_REQUESTS)))
    }

    fn of(requests: impl Iterator<Item = [Quantity; 2]>) -> Self {
        let [cpu, memory] = requests
            .fold([Quantity::ZERO; 2], |a, b| [a[CPU].max(b[CPU]), a[MEMORY].max(b[MEMORY])]);
        let unit =
            f64::from(if memory.units() < f64::from(1000 << 20) { 1 << 20 } else { 1 << 30 });
        let thousandths =
            [one_digit(cpu.as_f64()), one_digit(memory.units() / unit) * unit * 1000.0];
        Self(thousandths.map(|it| Quantity::from_thousandths(it as u64)))
    }

    pub fn in_name(self, workload: &str) -> String {
        format!("{workload}{SEPARATOR}{self}")
    }
}

/// As they were before jobpack changed any. Each container comes with its name and its present requests.
pub fn own_requests<'a>(
    containers: impl Iterator<Item = (&'a str, [Quantity; 2])>,
    annotation: Option<&'a str>,
) -> impl Iterator<Item = [Quantity; 2]> {
    let originals: OriginalRequests<'_> =
        annotation.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    containers.map(move |(name, present)| {
        Resource::ALL.map(|resource| {
            match originals.get(name).and_then(|it| it.get(resource.name())) {
                Some(original) => original.and_then(|text| text.parse().ok()).unwrap_or_default(),
                None => present[resource as usize],
            }
        })
    })
}

fn one_digit(amount: f64) -> f64 {
    let step = 10_f64.powf(amount.max(1.0).log10().floor());
    (amount / step).round() * step
}

impl fmt::Display for SizeClass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}+{}",
            Resource::Cpu.format(self.0[CPU]),
            Resource::Memory.format(self.0[MEMORY])
        )
    }
}

impl FromStr for SizeClass {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (cpu, memory) = text.split_once('+').unwrap_or((text, ""));
        Ok(Self([cpu.parse()?, memory.parse()?]))
    }
}

#[test]
fn like_requests_are_one_class_which_reads_back_as_it_is_written() {
    let class = |cpu: &str, memory: &str| {
        SizeClass::of([[cpu, memory].map(|it| it.parse().unwrap())].into_iter())
    };
    for (cpu, memory, text) in
        [("950m", "1000M", "1+1000Mi"), ("7600m", "5.6Gi", "8+6Gi"), ("0", "0", "0+0")]
    {
        assert_eq!(
            (class(cpu, memory).to_string(), text.parse()),
            (text.into(), Ok(class(cpu, memory)))
        );
    }
}
