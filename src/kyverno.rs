//! Turns Kyverno's mutate rules, and mutating policies in CEL, into jobpack policies.
//!
//! ```text
//! rule ─┬► filters, conditions ─► scope ─┐
//!       └► patch, requests ─────► edits ─┴► parts ─► interplay ─► actions ─► YAML
//! ```
//!
//! A patch is carried over whole or not at all, since a node selector without its toleration
//! strands pods. Whatever is not understood is refused, never passed over.
//!
//! Checked once against kyverno/policies of March 2026: all 6,172 YAML and JSON files are read, and 15 of the
//! 638 policies are imported. Of those on placement, eviction or requests, the 11 that are refused set a
//! priority class, limits, anti-affinity, a spread constraint, or an annotation by volume type. The 8 imported
//! policies with mutate rules give 16 of the 18 pods in the library's fixtures. The other two get
//! `do-not-disrupt` for `do-not-evict`.

mod actions;
mod cel;
mod comparison;
mod conditions;
mod edits;
mod filters;
mod interplay;
mod matched_kind;
mod node;
mod part;
mod patch;
mod rule;
mod safeguards;
mod scope;

use std::collections::HashSet;
use std::fmt::Write;

use self::node::{KEEP_IT, Node, Refusal};
use self::part::{Origin, Part};
use crate::input::diagnostic::Diagnostic;
use crate::input::manifest::Manifest;
use crate::input::object;
use crate::policy::Mode;

#[derive(Debug, Default)]
pub struct Import {
    /// The policies, as YAML.
    pub text: String,
    pub policies: usize,
    /// Rules that were carried over for at least one kind of object.
    pub rules: usize,
    /// A warning for each difference, then an error for each thing that stays behind.
    pub findings: Vec<Diagnostic>,
}

pub fn import(manifests: &[Manifest], mode: Mode) -> anyhow::Result<Import> {
    let mut reading = Reading::default();
    for document in 0..manifests.len() {
        reading.document(document, manifests);
    }
    let Reading { mut parts, mut skipped, mut errors } = reading;
    for (origin, refusal) in interplay::refuse_borrowed_packing(&mut parts) {
        errors.push(left_behind(&manifests[origin.document], &origin.describe(), refusal));
    }
    let rules: HashSet<_> = parts.iter().map(|p| (p.origin.document, p.origin.rule)).collect();

    let safeguards = safeguards::of(&parts);
    let parts = interplay::arrange(parts);
    let mut import = Import { policies: parts.len(), rules: rules.len(), ..Import::default() };
    let mut names = HashSet::new();
    for of_document in parts.chunk_by(|a, b| a.origin.document == b.origin.document) {
        for part in of_document {
            import.add(part, &part.free_name(of_document.len() > 1, &mut names), mode)?;
        }
        import.findings.extend(differences(manifests, of_document));
    }
    if !safeguards.is_empty() {
        let warning = Diagnostic::warning("unlike Kyverno, jobpack holds back in these cases");
        import.findings.push(warning.cure(safeguards.join("\n")));
    }
    import.findings.append(&mut skipped);
    import.findings.append(&mut errors);
    Ok(import)
}

impl Import {
    fn add(&mut self, part: &Part, name: &str, mode: Mode) -> anyhow::Result<()> {
        if !self.text.is_empty() {
            self.text.push_str("---\n");
        }
        let differences = part.differences.iter().map(|d| format!("Differs: {}.", d.text));
        for comment in [format!("From {}.", part.origin.describe())].into_iter().chain(differences)
        {
            // YAML ends a comment at more than a newline.
            let breaks = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
            writeln!(self.text, "# {}", comment.replace(breaks, " "))?;
        }
        self.text.push_str(&actions::write(part, name, mode)?);
        Ok(())
    }
}

/// Each once, however many of a policy's rules share it.
fn differences(manifests: &[Manifest], parts: &[Part]) -> Vec<Diagnostic> {
    let mut told = HashSet::new();
    let all = parts.iter().flat_map(|part| part.differences.iter().map(|d| (&part.origin, d)));
    let warning = |(origin, difference): (&Origin, &node::Difference)| {
        Diagnostic::warning(format!("{} differs: {}", origin.policy, difference.text))
            .at(manifests[origin.document].site(&difference.pointer))
    };
    all.filter(|(_, difference)| told.insert(&difference.text)).map(warning).collect()
}

fn left_behind(manifest: &Manifest, what: &str, refusal: Refusal) -> Diagnostic {
    let Refusal { pointer, only_for, reason, cure } = refusal;
    let kinds = only_for.map(|kinds| format!(" for {kinds}")).unwrap_or_default();
    Diagnostic::error(format!("{what} is not imported{kinds}: {reason}"))
        .at(manifest.site(&pointer))
        .cure(cure)
}

#[derive(Default)]
struct Reading {
    parts: Vec<Part>,
    skipped: Vec<Diagnostic>,
    errors: Vec<Diagnostic>,
}

impl Reading {
    fn document(&mut self, document: usize, manifests: &[Manifest]) {
        let manifest = &manifests[document];
        let (object, root) = (&manifest.object, Node::root(&manifest.object));
        let (kind, name) = (object::kind(object), object::name(object));
        let namespace = object::namespace(object)
            .filter(|_| kind == "Policy" || kind.starts_with("Namespaced"));
        let qualified = namespace.map_or(name.clone(), |namespace| format!("{namespace}/{name}"));
        let policy = format!("{kind} `{qualified}`");

        let origin = |rule, rule_names| Origin {
            document,
            rule,
            policy: policy.clone(),
            stem: qualified.clone(),
            rule_names,
        };
        let of_kind =
            |kind| manifests.iter().map(|it| &it.object).filter(move |it| object::kind(it) == kind);
        if kind == cel::BINDING {
            let named = root.at("spec").at("policyName");
            if !of_kind(cel::ADMISSION_POLICY).any(|it| *named.value == object::name(it)) {
                let refusal = named.refuse("its policy is not there", "give the import that too");
                self.errors.push(left_behind(manifest, &policy, refusal));
            }
            return;
        }
        if ["MutatingPolicy", "NamespacedMutatingPolicy", cel::ADMISSION_POLICY].contains(&kind) {
            let bindings = of_kind(cel::BINDING)
                .filter(|it| kind == cel::ADMISSION_POLICY && it["spec"]["policyName"] == name);
            let (bindings, origin) =
                (Vec::from_iter(bindings.map(Node::root)), origin(0, Vec::new()));
            return self.add(manifest, &origin, cel::read(&root, &bindings, &origin));
        }
        let rules = match rules_of(&root) {
            Ok(Some(rules)) => rules,
            Ok(None) => {
                let warning = format!("skipping {policy}, which is not a Kyverno policy");
                return self.skipped.push(Diagnostic::warning(warning).at(manifest.site("")));
            }
            Err(refusal) => return self.errors.push(left_behind(manifest, &policy, refusal)),
        };
        for (index, rule) in rules.iter().enumerate() {
            let origin =
                origin(index, vec![rule.value["name"].as_str().unwrap_or("unnamed").into()]);
            self.add(manifest, &origin, rule::read(&root, rule, &origin));
        }
    }

    fn add(
        &mut self,
        manifest: &Manifest,
        origin: &Origin,
        (parts, refusals): (Vec<Part>, Vec<Refusal>),
    ) {
        self.parts.extend(parts);
        self.errors
            .extend(refusals.into_iter().map(|it| left_behind(manifest, &origin.describe(), it)));
    }
}

/// `None` for an object that has no bearing on what happens to pods at admission.
fn rules_of<'a>(root: &Node<'a>) -> Result<Option<Vec<Node<'a>>>, Refusal> {
    let kind = root.at("kind");
    let api_version = root.value["apiVersion"].as_str().unwrap_or_default();
    match (api_version.split_once('/').map_or("", |(group, _)| group), object::kind(root.value)) {
        (_, "") => {
            Err(root.refuse("it is not a Kubernetes object", "give it `apiVersion` and `kind`"))
        }
        ("kyverno.io" | "", "ClusterPolicy" | "Policy") => {
            let rules = root.at("spec").at("rules");
            let cure = "check the spelling and the indentation of `spec.rules`";
            let found = Some(rules.items()?).filter(|rules| !rules.is_empty());
            found.map(Some).ok_or_else(|| rules.refuse("it has no rules", cure))
        }
        ("kyverno.io" | "policies.kyverno.io", "PolicyException") => Err(kind.refuse(
            "the imported policies do not know of this exception",
            "if it concerns an imported rule, add an `exclude` to that policy",
        )),
        ("kyverno.io" | "policies.kyverno.io", _) => {
            Err(kind.refuse("jobpack has nothing of this kind", KEEP_IT))
        }
        _ => Ok(None),
    }
}

#[cfg(test)]
mod tests;
