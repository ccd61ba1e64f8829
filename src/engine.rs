//! Decides what happens to a pod. No I/O, no clock and no metrics.
//!
//! Actions record their edits in a `Draft`, which reads as the pod would after them. `patch`
//! turns the final draft into JSON Patch operations.

mod actions;
mod ceiling;
mod draft;
mod opt_out;
mod pass;
mod patch;
mod records;
mod resizing;
mod snapshot;
mod step;

use strum::VariantNames;

use self::draft::Draft;
use self::opt_out::OptOut;
use self::pass::{Key, Pass};
pub(crate) use self::snapshot::Hashes;
pub use self::snapshot::Snapshot;
pub(crate) use self::step::{Item, Reason, Step};
use crate::input::words;
use crate::k8s::names;
use crate::k8s::namespace_cache::SyncState;
use crate::k8s::node_shapes::NodeShape;
use crate::k8s::pod::Pod;
use crate::k8s::quantity::Resource;
use crate::policy::{Action, Mismatch, Mode, Policy, PolicySet};
use crate::usage::size_class::SizeClass;
use crate::usage::{PodRows, UsageTable};

/// A pass is repeated only after an edit that bears on an earlier decision, and then settles at
/// once. The bound is there so that no policy can ever make a review spin.
const MAX_PASSES: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct Decision<'a> {
    /// Set for a pod that no policy may touch.
    pub exemption: Option<Exemption>,
    /// What each action did or why it did not, the enforcing policies first.
    pub steps: Vec<Step<'a>>,
    /// The policies that were not for this pod, if asked for with [`explain`].
    pub unmatched: Vec<(&'a Policy, Vec<Mismatch<'a>>)>,
    /// Words in the pod's opt-out annotation that name no action.
    unknown_opt_outs: Vec<&'a str>,
    /// Whether the usage table knows the pod. `None` if no policy would size it.
    pub has_rows: Option<bool>,
    /// A JSON Patch, unless nothing changes.
    pub patch: Option<Vec<u8>>,
}

impl Decision<'_> {
    /// A misspelled opt-out does nothing, which its author should hear of.
    pub fn opt_out_warning(&self) -> Option<String> {
        let word = self.unknown_opt_outs.first()?;
        let word = word[..word.floor_char_boundary(32)].escape_debug().to_string();
        let cure = words::choose(&word, Action::VARIANTS);
        Some(format!("jobpack: `{word}` in {} is not an action; {cure}", names::SKIP))
    }

    /// Likewise a start window that cannot be read.
    pub fn window_warning(&self) -> Option<String> {
        let step = self.steps.iter().find(|it| it.skipped == Some(Reason::UnreadableWindow))?;
        Some(format!("jobpack: {step}"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case", const_into_str)]
pub(crate) enum Exemption {
    #[error("pods in kube-system are never changed")]
    KubeSystem,
    #[error("pods in jobpack's own namespace are never changed")]
    OwnNamespace,
    #[error("mirror pods are never changed")]
    MirrorPod,
    #[error("DaemonSet pods are never changed")]
    DaemonSetPod,
}

impl Exemption {
    fn of(snapshot: &Snapshot, namespace: &str, pod: &Pod<'_>) -> Option<Self> {
        if namespace == "kube-system" {
            Some(Self::KubeSystem)
        } else if namespace == snapshot.own_namespace {
            Some(Self::OwnNamespace)
        } else if pod.annotation("kubernetes.io/config.mirror").is_some() {
            Some(Self::MirrorPod)
        } else {
            pod.owners()
                .iter()
                .any(|owner| *owner.kind == *"DaemonSet")
                .then_some(Self::DaemonSetPod)
        }
    }
}

pub(crate) fn decide<'a>(
    snapshot: &'a Snapshot,
    namespace: &'a str,
    pod: &'a Pod<'a>,
) -> Decision<'a> {
    let exemption = Exemption::of(snapshot, namespace, pod);
    if exemption.is_some() {
        return Decision { exemption, ..Decision::default() };
    }
    let opt_out = OptOut::of(pod);
    let (mut untouched, usage) = (Draft::new(snapshot, namespace, pod), snapshot.usage.as_deref());
    untouched.ceiling = ceiling::of(&untouched, &snapshot.node_shapes);
    let class = SizeClass::of_pod(pod);
    let mut context = Context {
        policies: &snapshot.policies,
        usage,
        node_shapes: &snapshot.node_shapes,
        rows: usage
            .map(|usage| usage.for_pod(namespace, &untouched.recognition.workloads(pod), class)),
        class,
        opt_out: &opt_out,
        enforced_keys: Vec::new(),
    };

    let is_enforcing = |policy: &Policy| policy.mode == Mode::Enforce;
    let settled = context.settle_sized(&untouched, is_enforcing);
    let expected = Resource::ALL.map(|it| settled.use_to_plan_with(it, context.rows.as_ref()));
    let Pass { mut draft, mut steps, .. } = settled;
    if records::write_changes(&mut draft, &steps) {
        records::write_expected_use(&mut draft, &steps, expected);
        records::write_expected_duration(&mut draft, &steps, context.rows.as_ref());
    } else {
        draft = untouched;
        steps.iter_mut().for_each(|step| step.withdraw(Reason::AnnotationLimit));
    }

    // Shadow policies start from the enforced result. They cannot pre-empt anything that way, and
    // they say the same of a pod that comes round a second time.
    let is_shadow = |policy: &Policy| policy.mode == Mode::Shadow;
    if snapshot
        .policies
        .candidates(&draft)
        .any(|policy| is_shadow(policy) && policy.scope.matches(&draft))
    {
        context.enforced_keys =
            context.pass(&draft, &context.matching(&draft, is_enforcing)).decided_keys;
        let mut imagined = context.settle_sized(&draft, |_| true).steps;
        imagined.retain(|step| is_shadow(step.policy));
        records::write_shadow(&mut draft, &imagined);
        steps.append(&mut imagined);
    }

    let looked_up = (steps.iter())
        .any(|step| step.action == Action::RightSize && matches!(step.item, Item::Request { .. }));
    if draft.namespace.labels().is_none() {
        skip_undecided(&snapshot.policies, &draft, &mut steps);
    }

    Decision {
        steps,
        has_rows: context.rows.as_ref().filter(|_| looked_up).map(PodRows::has_any),
        patch: patch::build(&draft),
        unknown_opt_outs: opt_out.unknown,
        ..Decision::default()
    }
}

/// Says so of each policy that might have matched, had the namespace's labels been known.
fn skip_undecided<'a>(policies: &'a PolicySet, draft: &Draft<'_>, steps: &mut Vec<Step<'a>>) {
    let skipped = Some(match draft.namespace.sync_state {
        SyncState::NoCluster => Reason::NoCluster,
        SyncState::Syncing => Reason::NotSynced,
        SyncState::Synced => Reason::UnknownNamespace,
    });
    for policy in policies.candidates(draft).filter(|policy| policy.scope.is_undecided(draft)) {
        if !steps.iter().any(|step| step.is_of(policy)) {
            let skip = |action| Step { policy, action, item: Item::Whole, skipped };
            steps.extend(policy.actions().map(skip));
        }
    }
}

/// [`decide`], and why each of the other policies is not for the pod.
pub(crate) fn explain<'a>(
    snapshot: &'a Snapshot,
    namespace: &'a str,
    pod: &'a Pod<'a>,
) -> Decision<'a> {
    let mut decision = decide(snapshot, namespace, pod);
    if decision.exemption.is_none() {
        let draft = Draft::new(snapshot, namespace, pod);
        let is_idle = |policy: &&Policy| !decision.steps.iter().any(|step| step.is_of(policy));
        let idle = snapshot.policies.all().iter().filter(is_idle);
        let unmatched = idle.filter(|policy| !policy.scope.matches(&draft));
        decision.unmatched =
            unmatched.map(|policy| (policy, policy.scope.mismatches(&draft))).collect();
    }
    decision
}

struct Context<'a, 'c> {
    policies: &'a PolicySet,
    usage: Option<&'a UsageTable>,
    node_shapes: &'a [NodeShape],
    class: SizeClass,
    rows: Option<PodRows<'a>>,
    opt_out: &'c OptOut<'a>,
    enforced_keys: Vec<Key<'a>>,
}

impl<'a> Context<'a, '_> {
    /// The ranks of the policies that match the draft, in order.
    fn matching(&self, draft: &Draft<'_>, takes: fn(&Policy) -> bool) -> Vec<usize> {
        let is_match = |policy: &&Policy| takes(policy) && policy.scope.matches(draft);
        self.policies.candidates(draft).filter(is_match).map(|policy| policy.rank).collect()
    }

    fn pass(&self, start: &Draft<'a>, policies: &[usize]) -> Pass<'a> {
        let mut pass = Pass::new(start.clone(), self.enforced_keys.clone());
        policies.iter().for_each(|&index| pass.foresee(&self.policies.all()[index]));
        for &index in policies {
            pass.apply(&self.policies.all()[index], self.opt_out, self.rows.as_ref());
        }
        pass
    }

    /// Sizing depends on the pod's name and on its nodes, and a later action can change either. Then
    /// this starts over with what they turned out to be.
    fn settle_sized(&mut self, start: &Draft<'a>, takes: fn(&Policy) -> bool) -> Pass<'a> {
        let pass = self.settle(start, takes);
        let [before, after] = [start, &pass.draft].map(|it| it.annotations.edited(names::WORKLOAD));
        let name = after.filter(|_| before.is_none());
        if let Some(name) = name {
            let mut workloads = start.recognition.workloads(start.pod);
            workloads.insert(0, name.into());
            self.rows =
                self.usage.map(|usage| usage.for_pod(start.namespace.name, &workloads, self.class));
        }
        let ceiling = ceiling::of(&pass.draft, self.node_shapes);
        if name.is_none() && ceiling == start.ceiling {
            return pass;
        }
        self.settle(&Draft { ceiling, ..start.clone() }, takes)
    }

    /// Applies policies until a further pass would change nothing, so that the result does not
    /// depend on whether the API server happens to call the webhook again.
    fn settle(&self, start: &Draft<'a>, takes: fn(&Policy) -> bool) -> Pass<'a> {
        // A label or toleration that one policy adds can make another match. Starting over with
        // both keeps their priorities. The set only grows, so this ends.
        let mut applied = self.matching(start, takes);
        let (mut pass, still_matching) = loop {
            let pass = self.pass(start, &applied);
            if !pass.may_match_anew {
                break (pass, None);
            }
            let matching = self.matching(&pass.draft, takes);
            if matching.iter().all(|index| applied.contains(index)) {
                break (pass, (matching != applied).then_some(matching));
            }
            applied.extend(matching);
            applied.sort_unstable();
            applied.dedup();
        };

        // A policy that has stopped matching no longer holds others back.
        let mut is_unsettled = still_matching.is_some() || pass.may_have_lifted_a_bar();
        let mut matching = still_matching.unwrap_or(applied);
        for _ in 1..MAX_PASSES {
            if !is_unsettled {
                break;
            }
            let next = self.pass(&pass.draft, &matching);
            is_unsettled = next.may_have_lifted_a_bar() || next.may_match_anew;
            if next.may_match_anew {
                matching = self.matching(&next.draft, takes);
            }
            pass.absorb(next);
        }
        pass
    }
}

#[cfg(test)]
mod tests;
