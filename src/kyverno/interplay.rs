//! What rules mean together: Kyverno runs them in turn, and jobpack by priority.

use super::actions;
use super::node::{KEEP_IT, Refusal};
use super::part::{Origin, Part};
use super::scope::{Clause, as_label};
use crate::policy::BinPack;

/// `binPack` also sets the label that it is drawn to. On a pod that is meant to run beside a
/// cache, that label would put it behind the cache's Service, so such rules are taken out.
pub fn refuse_borrowed_packing(parts: &mut Vec<Part>) -> Vec<(Origin, Refusal)> {
    let borrowed = |part: &Part| {
        let (key, value) = unowned_packing_labels(part).find(|&label| {
            let gives_it = |other: &Part| sets(other, label) && other.scope.covers(&part.scope);
            label != BinPack::DEFAULT_LABEL && !parts.iter().any(gives_it)
        })?;
        let reason =
            format!("it draws pods to those with `{key}={value}`, which it does not give them");
        let cure = format!("if this is packing, add that label in the rule; if not, {KEEP_IT}");
        Some((
            part.origin.clone(),
            Refusal { pointer: part.origin.pointer(), only_for: None, reason, cure },
        ))
    };
    let is_same_rule = |a: &Origin, b: &Origin| (a.document, a.rule) == (b.document, b.rule);
    let mut refused: Vec<_> = parts.iter().filter_map(borrowed).collect();
    refused.dedup_by(|a, b| is_same_rule(&a.0, &b.0));
    parts.retain(|part| !refused.iter().any(|(origin, _)| is_same_rule(origin, &part.origin)));
    refused
}

fn sets(part: &Part, (key, value): (&str, &str)) -> bool {
    part.edits.labels.get(key).is_some_and(|entry| entry.value == value)
}

/// Those that the part neither sets nor selects its pods by.
fn unowned_packing_labels(part: &Part) -> impl Iterator<Item = (&str, &str)> {
    let labels = part.edits.packing.iter().flat_map(|packing| &packing.labels);
    labels.map(|(key, value)| (&**key, &**value)).filter(|&label| {
        let selects = |clause: &Clause| clause.selector.iter().any(|r| as_label(r) == Some(label));
        !sets(part, label) && !part.scope.include.iter().all(selects)
    })
}

/// As few policies as do the same, in Kyverno's order of precedence.
pub fn arrange(mut parts: Vec<Part>) -> Vec<Part> {
    note_widened_owners(&mut parts);
    note_rules_that_feed_others(&mut parts);
    note_rules_that_feed_themselves(&mut parts);
    rank_conflicts(&mut parts);
    let mut parts = merge(merge(parts, with_both_scopes), with_both_edits);
    keep_rival_spots_plain(&mut parts);
    for part in &mut parts {
        let added = unowned_packing_labels(part).map(|(key, value)| format!("`{key}={value}`"));
        for label in added.collect::<Vec<_>>() {
            part.differs(format!("jobpack also gives the label {label} to each pod that it packs"));
        }
    }
    parts
}

fn note_widened_owners(parts: &mut [Part]) {
    for index in 0..parts.len() {
        let Part { matched, scope, edits, .. } = &parts[index];
        let Some(owner) = matched.owner.filter(|owner| *owner != matched.kind) else { continue };
        let is_twin = |p: &Part| p.matched.kind == owner && (&p.scope, &p.edits) == (scope, edits);
        if !parts.iter().any(is_twin) {
            let kind = matched.kind;
            parts[index].differs(format!(
                "a {kind}'s pods are owned by a {owner}, so jobpack changes those of other {owner}s too"
            ));
        }
    }
}

/// A jobpack policy matches if it does on the pod as it came, or with all that is added. In
/// Kyverno, a rule sees just what earlier rules added.
fn note_rules_that_feed_others(parts: &mut [Part]) {
    for index in 0..parts.len() {
        let reader = &parts[index];
        let mut keys = Vec::new();
        for writer in parts.iter() {
            let [ours, theirs] = [reader, writer].map(|p| (p.origin.document, p.origin.rule));
            let is_earlier = theirs.0 == ours.0 && theirs.1 < ours.1;
            let is_later = theirs.0 == ours.0 && theirs.1 > ours.1;
            let is_at_odds =
                |is_wanted| ours != theirs && if is_wanted { !is_earlier } else { !is_later };
            keys.extend(
                additions_read(reader, writer)
                    .filter(|(_, w)| is_at_odds(*w))
                    .map(|(key, _)| key.to_owned()),
            );
        }
        for key in keys {
            parts[index].differs(format!(
                "it selects by `{key}`, which another rule adds, and in jobpack the rules' order does not count for that"
            ));
        }
    }
}

/// The original takes one arm of a choice. In jobpack each arm is a policy, and what one adds can
/// make another match. It cannot stop one from matching, since the pod as it came counts too.
fn note_rules_that_feed_themselves(parts: &mut [Part]) {
    for index in 0..parts.len() {
        let reader = &parts[index];
        let place = |part: &Part| (part.origin.document, part.origin.rule);
        let siblings = || parts.iter().filter(|part| place(part) == place(reader));
        let gets_it_anyway = |writer: &Part| {
            siblings().any(|part| part.edits == reader.edits && part.scope.covers(&writer.scope))
        };
        let mut keys = Vec::new();
        for writer in siblings() {
            let mut wanted = additions_read(reader, writer).filter(|(_, helps)| *helps).peekable();
            if wanted.peek().is_some() && !gets_it_anyway(writer) {
                keys.extend(wanted.map(|(key, _)| key.to_owned()));
            }
        }
        for key in keys {
            parts[index].differs(format!(
                "it selects by `{key}`, which it also adds, and jobpack matches again after adding, so a pod that came without `{key}` can get both changes"
            ));
        }
    }
}

/// The keys that one part adds and another selects by, and whether adding them helps it match.
fn additions_read<'p>(reader: &'p Part, writer: &'p Part) -> impl Iterator<Item = (&'p str, bool)> {
    let sides = [(&reader.scope.include, true), (&reader.scope.exclude, false)];
    let clauses =
        sides.into_iter().flat_map(|(all, is_wanted)| all.iter().map(move |c| (c, is_wanted)));
    clauses.flat_map(move |(clause, is_wanted)| {
        let labels = clause.selector.iter().filter_map(move |r| {
            let accepts = r.accepts(Some(&writer.edits.labels.get(&*r.key)?.value));
            (accepts != r.accepts(None)).then_some((&*r.key, accepts == is_wanted))
        });
        let is_added = |key: &&String| writer.edits.tolerations.iter().any(|t| t["key"] == **key);
        labels.chain(
            clause.toleration_keys.iter().filter(is_added).map(move |key| (&**key, is_wanted)),
        )
    })
}

/// Of two values for one key, Kyverno keeps the later if it replaces, and else the earlier.
fn rank_conflicts(parts: &mut [Part]) {
    for index in 0..parts.len() {
        let (earlier, [later, ..]) = parts.split_at_mut(index) else { continue };
        let mut rivals = Vec::new();
        for rival in earlier.iter() {
            let conflicts = later.edits.conflicts(&rival.edits);
            if !conflicts.is_empty() && later.scope.overlaps(&rival.scope) {
                rivals.extend(conflicts.into_iter().map(|(key, wins)| (rival, key, wins)));
            }
        }
        let priorities = |wins| rivals.iter().filter(move |r| r.2 == wins).map(|r| r.0.priority);
        let (above, below) =
            (priorities(true).max().map(|p| p + 1), priorities(false).min().map(|p| p - 1));
        later.priority = above.or(below).unwrap_or_default();
        for (rival, key, wins) in rivals {
            // Kyverno's order holds only within one policy, and for one object.
            if (rival.origin.document, rival.matched) != (later.origin.document, later.matched)
                || wins != (later.priority > rival.priority)
            {
                let rival = rival.origin.describe();
                later.differs(format!("{rival} sets `{key}` too, so check that the right one has the higher `priority`"));
            }
        }
    }
}

fn merge(parts: Vec<Part>, combine: fn(&Part, &Part) -> Option<Part>) -> Vec<Part> {
    let mut merged: Vec<Part> = Vec::new();
    for part in parts {
        let is_kin = |p: &&mut Part| {
            (p.origin.document, p.priority) == (part.origin.document, part.priority)
        };
        let combined = merged.iter_mut().filter(is_kin).find_map(|earlier| {
            Some((combine(earlier, &part).filter(|both| actions::compile(both).is_ok())?, earlier))
        });
        match combined {
            Some((both, earlier)) => {
                *earlier = both;
                earlier.credit(&part);
            }
            None => merged.push(part),
        }
    }
    merged
}

fn with_both_scopes(a: &Part, b: &Part) -> Option<Part> {
    let scope = (a.edits == b.edits).then(|| a.scope.clone().or(b.scope.clone()))?.ok()?;
    Some(Part { scope, ..a.clone() })
}

fn with_both_edits(a: &Part, b: &Part) -> Option<Part> {
    Some(Part { edits: (a.scope == b.scope).then(|| a.edits.merged(&b.edits))??, ..a.clone() })
}

/// Only one `spot` counts for a pod, and it gives way to any other preference on its label.
fn keep_rival_spots_plain(parts: &mut [Part]) {
    let spots: Vec<_> =
        parts.iter().map(|part| actions::take_spot(&mut part.edits.clone())).collect();
    for (index, ours) in spots.iter().enumerate() {
        let Some((_, key)) = ours else { continue };
        let is_rival = |(other, theirs): (&Part, &Option<_>)| {
            theirs != ours
                && (theirs.is_some() || other.edits.steers_by(key))
                && other.scope.overlaps(&parts[index].scope)
        };
        parts[index].may_use_spot = !parts.iter().zip(&spots).any(is_rival);
    }
}
