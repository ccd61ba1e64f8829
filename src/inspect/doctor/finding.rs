//! What can be found, how grave it is, and what follows from it.

use serde::Serialize;

use crate::k8s::object::ObjectRef;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    /// Worth knowing, and no fault.
    Note,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    #[serde(skip)]
    pub(super) fault: FindingKind,
    pub id: &'static str,
    pub check: &'static str,
    pub severity: Severity,
    pub object: ObjectRef,
    pub problem: String,
    pub consequence: &'static str,
    pub cure: String,
    /// For a POSIX shell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
}

impl Finding {
    /// Towards the exit status.
    pub fn counts(&self) -> bool {
        self.severity != Severity::Note
    }

    pub(super) fn only_a_note_if(self, is_harmless: bool) -> Self {
        Self { severity: if is_harmless { Severity::Note } else { self.severity }, ..self }
    }

    /// Gives no command if a word has a control character, which a terminal would not show as it is.
    pub(super) fn run<'a>(self, words: impl IntoIterator<Item = &'a str>) -> Self {
        let command = shlex::try_join(words).ok().filter(|it| !it.contains(char::is_control));
        Self { command, ..self }
    }
}

macro_rules! faults {
    ($($fault:ident, $id:literal, $severity:ident, $consequence:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(super) enum FindingKind {
            $($fault),*
        }

        impl FindingKind {
            pub const ALL: &[Self] = &[$(Self::$fault),*];

            fn facts(self) -> (&'static str, Severity, &'static str) {
                match self {
                    $(Self::$fault => ($id, Severity::$severity, $consequence)),*
                }
            }
        }
    };
}

faults! {
    NotDeployed, "not-deployed", Warning,
        "the built-in policy is assumed unless --policies is given, and the certificate cannot be read";
    ReplicasUnready, "replicas-unready", Warning,
        "while no replica answers, pods are created unpatched";
    PoliciesInvalid, "policies-invalid", Error,
        "replicas keep their last good policies, and one that restarts does not come up";
    TableUnusable, "table-unusable", Warning,
        "replicas keep their last good table, and one that has none sizes no pod";
    NoMetrics, "no-metrics", Warning,
        "the controller learns run times but no CPU or memory, so jobs without a row of yours are not sized";
    NotRegistered, "not-registered", Error, "no pod is patched";
    FailsClosed, "fails-closed", Error,
        "whenever jobpack does not answer, pods are refused";
    PodsNotSent, "pods-not-sent", Error, "no pod is patched";
    NoCa, "no-ca", Error,
        "the API server trusts no private certificate, and pods are created unpatched";
    CertificateMissing, "certificate-missing", Error,
        "a replica that starts has nothing to present, and pods are created unpatched";
    CertificateUntrusted, "certificate-untrusted", Error,
        "the API server hangs up, and pods are created unpatched";
    CertificateWrongHost, "certificate-wrong-host", Error,
        "the API server hangs up, and pods are created unpatched";
    CertificateExpired, "certificate-expired", Error,
        "the API server hangs up, and pods are created unpatched";
    CertificateExpiring, "certificate-expiring", Warning,
        "from then on, pods are created unpatched";
    WebhookSilent, "webhook-silent", Error, "no pod is patched";
    PatchRefused, "patch-refused", Error,
        "jobs that would be admitted without jobpack cannot start";
    PatchDiffers, "patch-differs", Error, "pods do not get what the policies say";
    EditPending, "edit-pending", Note,
        "new pods get what the earlier policies and table say, until it arrives";
    NoPolicyApplies, "no-policy-applies", Note,
        "the dry run proves that jobpack answers, but not what it does";
    LaterWebhook, "later-webhook", Warning,
        "it can undo jobpack's patch, or add containers that are sized only if jobpack is called again";
    EarlierWebhook, "earlier-webhook", Note,
        "jobpack takes what it sets for the pod's own choice, and leaves that alone";
    PodsUnpatched, "pods-unpatched", Warning,
        "they run without those changes until they end";
    GatedTooLong, "gated-too-long", Error,
        "they do not start, and nothing else removes the gate";
    ReleaseRefused, "release-refused", Error,
        "pods that are gated there do not start, and new ones start unpaced";
    NoScaleUp, "no-scale-up", Warning,
        "they start only as other jobs end";
    NoController, "no-controller", Warning,
        "pods start unpaced, and nothing keeps the retry of a reclaimed job off spot";
    LabelNotOffered, "label-not-offered", Error, "its pods stay pending";
    TaintNotTolerated, "taint-not-tolerated", Error,
        "its pods cannot use those nodes, unless they bring a toleration of their own";
    MaxFitsNoNode, "max-fits-no-node", Warning, "a pod that is raised that far stays pending";
    PodFitsNoNode, "pod-fits-no-node", Error,
        "they stay pending, unless a larger node can be added";
    BurstNodeUntainted, "burst-node-untainted", Warning,
        "once a job runs there, packing draws the next ones to it, and it is not scaled in";
    QuotaExhausted, "quota-exhausted", Warning,
        "pods keep the requests that they asked for, or are refused until others end";
    PreferenceIgnored, "preference-ignored", Warning,
        "its expander alone chooses between spot and other nodes, so long jobs can run on spot";
    SpotWithVolume, "spot-with-volume", Warning,
        "after a reclaim the pod waits for the volume to detach, and for a node in its zone";
    SpotWithoutBudget, "spot-without-budget", Warning,
        "a drain before a reclaim, or a scale-in, can evict all replicas at once";
    AutoscalerVersion, "autoscaler-version", Warning,
        "it simulates another version's scheduler, and can misjudge which pods fit";
    OnCompletionIgnored, "on-completion-ignored", Error,
        "its pods have no protection from Cluster Autoscaler";
    GroupsUnbalanced, "groups-unbalanced", Warning,
        "one zone's group takes all the growth, and one spot shortage there takes all the jobs";
    RandomExpander, "random-expander", Warning,
        "any group that fits may grow, however large or dear its nodes";
    SystemPodsBlock, "system-pods-block", Warning,
        "a kube-system pod that has no PodDisruptionBudget keeps its node from being scaled in";
    NoAutoDiscovery, "no-auto-discovery", Warning,
        "only the groups that --nodes names are scaled, within the sizes given there";
    NoIamRole, "no-iam-role", Warning,
        "it has only the node's role, and without rights there it scales nothing";
    DurationIgnored, "duration-ignored", Error,
        "its pods have no protection from Karpenter";
    ExpiryWithoutGrace, "expiry-without-grace", Warning,
        "a protected pod stalls the drain of an expired node for as long as it runs, while the node takes no pods";
    AzRebalance, "az-rebalance", Error,
        "AWS terminates nodes to even out the zones, whatever protection their jobs have";
    TemplateTagsMissing, "template-tags-missing", Warning,
        "while it is empty, Cluster Autoscaler does not grow it for pods that need a label, and grows it in vain for pods that a taint keeps off";
    FewSpotTypes, "few-spot-types", Warning,
        "when those run out, its nodes are reclaimed together and none replaces them";
    ScaleDownDelay, "scale-down-delay", Note,
        "each of these delays adds to the time for which an empty node is paid";
}

impl FindingKind {
    pub fn id(self) -> &'static str {
        self.facts().0
    }

    pub fn on(
        self,
        object: &ObjectRef,
        problem: impl Into<String>,
        cure: impl Into<String>,
    ) -> Finding {
        let (id, severity, consequence) = self.facts();
        let (object, problem, cure) = (object.clone(), problem.into(), cure.into());
        let (check, command) = ("", None);
        Finding { fault: self, id, check, severity, object, problem, consequence, cure, command }
    }
}
