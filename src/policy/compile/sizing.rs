//! `rightSize` and `defaultRequests`.

use std::ops::Range;

use super::Compiler;
use crate::input::yaml::At;
use crate::k8s::quantity::{Quantity, Resource};
use crate::policy::format::{Amounts, Bounds, DefaultRequests, RightSize};
use crate::policy::lenient::{Scalar, Section};
use crate::policy::{DefaultRequest, Sizing};

/// By resource, for `max: auto` with no node known. It fits one of 2 CPUs and 4Gi.
const FALLBACK_MAX: [&str; 2] = ["1500m", "3Gi"];

impl Compiler<'_> {
    pub(super) fn right_size(&mut self, section: &At<Section<RightSize>>) -> Vec<Sizing> {
        let Some(RightSize { use_quota, cpu, memory }) = &section.0 else {
            return Vec::new();
        };
        if cpu.0.is_none() && memory.0.is_none() {
            let cure =
                "add `cpu: {max: 1500m}`, with the most that one pod may ask of your smallest node";
            self.refuse(&section.span, "`rightSize` needs `cpu` or `memory`, with a `max`", cure);
        }
        let resources = Resource::ALL.into_iter().zip([cpu, memory]);
        let uses_quota = use_quota.unwrap_or_default();
        resources
            .filter_map(|(resource, bounds)| self.sizing(resource, bounds, uses_quota))
            .collect()
    }

    fn sizing(
        &mut self,
        resource: Resource,
        section: &At<Section<Bounds>>,
        uses_quota: bool,
    ) -> Option<Sizing> {
        let Bounds { direction, min: written_min, max: written_max, raise_limit } =
            section.0.as_ref()?;
        let min = written_min.as_ref().and_then(|min| self.amount(resource, min, &min.span));
        let Some(written_max) = written_max else {
            let cure =
                "add `max`: the most that one pod may ask for and still fit your smallest node";
            self.refuse(&section.span, format!("`rightSize.{resource}` has no `max`"), cure);
            return None;
        };
        let max_span = written_max.span_or(&section.span);
        let is_auto = written_max.eq_ignore_ascii_case("auto");
        if let Some(written) = raise_limit.as_ref().filter(|_| resource == Resource::Cpu) {
            self.refuse(
                &written.span,
                "only `memory` takes `raiseLimit`",
                "move it there, or remove it",
            );
        }
        let max = self.amount(
            resource,
            if is_auto { FALLBACK_MAX[resource as usize] } else { written_max },
            max_span,
        )?;
        if let Some(written_min) = written_min.as_ref().filter(|_| !is_auto && min > Some(max)) {
            let cure = "`min` is for each container and `max` for the whole pod; lower `min`";
            self.refuse(&written_min.span, "`min` is above `max`", cure);
        }
        Some(Sizing {
            resource,
            direction: direction.unwrap_or_default(),
            min,
            max,
            is_auto,
            uses_quota,
            raises_limit: raise_limit.as_ref().is_some_and(|it| **it),
            site: self.source.site(max_span.clone()),
        })
    }

    pub(super) fn default_requests(
        &mut self,
        written: Option<&DefaultRequests>,
    ) -> Vec<DefaultRequest> {
        let Some(DefaultRequests { cpu, memory, init_containers }) = written else {
            return Vec::new();
        };
        let none = Amounts::default();
        let init = init_containers.as_ref().unwrap_or(&none);
        let each = Resource::ALL.into_iter().zip([[cpu, &init.cpu], [memory, &init.memory]]);
        let compile = |(resource, written): (_, [&Option<At<Scalar>>; 2])| {
            let [amount, of_init_containers] = written.map(|written| {
                written.as_ref().and_then(|written| self.amount(resource, written, &written.span))
            });
            amount.or(of_init_containers)?;
            Some(DefaultRequest { resource, amount, of_init_containers })
        };
        each.filter_map(compile).collect()
    }

    fn amount(
        &mut self,
        resource: Resource,
        written: &str,
        span: &Range<usize>,
    ) -> Option<Quantity> {
        let amount = resource.parse_amount(written);
        amount.map_err(|bad| self.refuse(span, bad.problem, bad.cure)).ok()
    }
}
