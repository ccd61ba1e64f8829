//! Rules in, and the `spec` of each policy out.

mod cel;
mod patches;
mod scopes;
mod together;

use serde_json::Value;

use super::*;
use crate::input::source::Source;
use crate::input::{manifest, yaml};

const PODS: &str = "match: {any: [resources: {kinds: [Pod]}]}";
const LABEL: &str = "mutate: {patchStrategicMerge: {metadata: {labels: {+(a): b}}}}";

struct Outcome {
    policies: Vec<Value>,
    warnings: String,
    errors: String,
}

fn parse(text: &str) -> Vec<Value> {
    yaml::read_manifests(&Source::new("test.yaml", text)).unwrap()
}

fn of_documents(text: &str) -> Outcome {
    let import =
        import(&manifest::read(&Source::new("test.yaml", text)).unwrap(), Mode::Enforce).unwrap();
    if import.policies > 0 {
        crate::PolicySet::parse(&[Source::new("out.yaml", &*import.text)]).unwrap();
    }
    let [errors, warnings] = [true, false].map(|is_error| {
        let findings = import.findings.iter().filter(|finding| finding.is_error() == is_error);
        findings.map(|finding| format!("{finding}\n\n")).collect()
    });
    Outcome { policies: parse(&import.text), warnings, errors }
}

fn cluster_policy(name: &str, rules: &[impl AsRef<str>]) -> String {
    let rules =
        rules.iter().enumerate().map(|(n, rule)| format!("{{name: r{n}, {}}}", rule.as_ref()));
    let rules = rules.collect::<Vec<_>>().join(", ");
    format!(
        "---\n{{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {{name: {name}}}, spec: {{rules: [{rules}]}}}}\n"
    )
}

fn of_rules(rules: &[impl AsRef<str>]) -> Outcome {
    of_documents(&cluster_policy("p", rules))
}

impl Outcome {
    /// Each policy's `spec`, without these fields.
    #[track_caller]
    fn assert_specs(&self, without: &[&str], expected: &str) {
        assert_eq!(self.errors, "", "for {expected}");
        let specs = self.policies.iter().map(|policy| {
            let mut spec = policy["spec"].as_object().unwrap().clone();
            assert_eq!(spec.remove("allowSkip"), Some(false.into()));
            spec.retain(|key, _| !without.contains(&&**key));
            Value::from(spec)
        });
        assert_eq!(specs.collect::<Value>(), parse(&format!("[{expected}]"))[0]);
    }

    #[track_caller]
    fn assert_refused(&self, reason: &str) {
        assert!(
            self.policies.is_empty() && self.errors.contains(reason),
            "{reason}: {}",
            self.errors
        );
    }

    /// With `""`, that nothing differs but the safeguards.
    #[track_caller]
    fn assert_differs(&self, difference: &str) {
        let told: Vec<_> = self
            .warnings
            .split("\n\n")
            .filter(|line| !line.is_empty() && !line.contains("holds back"))
            .collect();
        let is_told = told.iter().any(|line| line.contains(difference));
        assert_eq!(is_told, !difference.is_empty(), "{difference}: {told:?}");
    }
}

#[test]
fn whatever_is_not_a_mutate_rule_at_admission_is_named() {
    let policy = cluster_policy("p", &[format!("{PODS}, {LABEL}"), format!("{PODS}, {LABEL}")]);
    let with = |field: &str| policy.replace("spec: {rules", &format!("spec: {{{field}, rules"));
    for (text, reason) in [
        (
            cluster_policy("p", &[format!("{PODS}, validate: {{deny: {{}}, message: no}}")]),
            "rule `r0` of ClusterPolicy `p` is not imported: it validates",
        ),
        (
            cluster_policy("p", &[format!("{PODS}, mutate: {{targets: [kind: Pod]}}")]),
            "exist already",
        ),
        (
            cluster_policy("p", &[format!("{PODS}, {LABEL}, celPreconditions: [expression: a]")]),
            "CEL",
        ),
        (cluster_policy("p", &[format!("{PODS}, {LABEL}, future: true")]), "no `future`"),
        (cluster_policy("p", &[] as &[&str]), "no rules"),
        (with("admission: false"), "does not run at admission"),
        (with("applyRules: One"), "every matching policy applies"),
        (with("webhookConfiguration: {matchConditions: [expression: a]}"), "CEL"),
        (policy.replace("ClusterPolicy", "Policy"), "add `metadata.namespace`"),
        (
            "{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy}".into(),
            "nothing of this kind",
        ),
        ("{apiVersion: kyverno.io/v2, kind: PolicyException}".into(), "add an `exclude`"),
        ("just text".into(), "not a Kubernetes object"),
    ] {
        of_documents(&text).assert_refused(reason);
    }
}

#[test]
fn the_api_servers_copy_of_a_list_reads_like_the_files() {
    let clean = cluster_policy("p", &[format!("{PODS}, {LABEL}")]);
    let leftovers = "exclude: {resources: {}}, generate: {clone: {}}, validate: {}, skipBackgroundRequests: true";
    let stored = cluster_policy(
        "p",
        &[format!("{}, {LABEL}, {leftovers}", PODS.replace("{any", "{resources: {}, any"))],
    );
    let list =
        format!("{{apiVersion: v1, kind: List, items: [{}, {{kind: ConfigMap}}]}}", &stored[4..]);
    let outcome = of_documents(&list);
    assert_eq!((&outcome.policies, &*outcome.errors), (&of_documents(&clean).policies, ""));
    outcome.assert_differs("skipping ConfigMap");
}

#[test]
fn names_are_made_valid_and_distinct_and_stay_text_in_comments() {
    let other = format!("{}, {LABEL}", PODS.replace("[Pod]", "[Pod], namespaces: [a]"))
        .replace("(a)", "(c)");
    let policy = cluster_policy("p", &[format!("{PODS}, {LABEL}"), other])
        .replace("r0", r#""Add It!\nkind: x\u2028y""#);
    let outcome = of_documents(&policy.repeat(2));
    let names: Vec<_> = outcome.policies.iter().map(|policy| &policy["metadata"]["name"]).collect();
    assert_eq!(names, ["p-add-it-kind-x-y", "p-r1", "p-add-it-kind-x-y-2", "p-r1-2"]);
}

#[test]
fn no_value_in_any_place_causes_a_panic_or_an_invalid_policy() {
    fn pointers(value: &Value, at: &str, all: &mut Vec<String>) {
        all.push(at.to_owned());
        let node = Node { value, pointer: at.to_owned() };
        let fields = node.fields().unwrap_or_default().into_iter().map(|(_, field)| field);
        for child in fields.chain(node.items().unwrap_or_default()) {
            pointers(child.value, &child.pointer, all);
        }
    }
    let odd_values = parse("1\n---\n'é*{{'\n---\n[[]]\n---\n{a: null}");
    let mut tried = 0;
    for policy in parse(include_str!("../../tests/fixtures/kyverno/policies.yaml")) {
        let mut all = Vec::new();
        pointers(&policy["spec"], "/spec", &mut all);
        for (pointer, odd) in all.iter().flat_map(|at| odd_values.iter().map(move |odd| (at, odd)))
        {
            let mut policy = policy.clone();
            *policy.pointer_mut(pointer).unwrap() = odd.clone();
            let outcome = of_documents(&policy.to_string());
            assert!(!outcome.policies.is_empty() || !outcome.errors.is_empty(), "{pointer}");
            tried += 1;
        }
    }
    assert!(tried > 100);
}
