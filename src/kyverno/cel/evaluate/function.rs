//! Operators and functions.

use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr, operators as op};
use serde_json::Value;

use super::Evaluator;
use super::comprehension::refuse_all_containers;
use crate::k8s::names;
use crate::kyverno::cel::branch::Question;
use crate::kyverno::cel::path::{EACH, Path};
use crate::kyverno::cel::term::{Stop, Term, refuse};

impl<'p> Evaluator<'p> {
    pub(super) fn call(&mut self, call: &'p CallExpr) -> Result<Term, Stop> {
        let name = &*call.func_name;
        match (name, &call.args[..]) {
            (op::CONDITIONAL, [condition, yes, no]) => {
                let arm = if self.test(condition)? { yes } else { no };
                return self.evaluate(arm);
            }
            (op::LOGICAL_AND, operands) => return self.junction(operands, false),
            (op::LOGICAL_OR, operands) => return self.junction(operands, true),
            (op::LOGICAL_NOT, [operand]) => return Ok(Term::of(!self.test(operand)?)),
            _ => {}
        }
        let library = call.target.as_deref().and_then(|target| match &target.expr {
            Expr::Ident(it) if self.identifier(it).is_err() => Some(&**it),
            _ => None,
        });
        let target = call.target.as_deref().filter(|_| library.is_none());
        let arguments = target.into_iter().chain(&call.args).map(|it| self.evaluate(it));
        let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
        self.apply(&library.map_or(name.into(), |it| format!("{it}.{name}")), &arguments)
    }

    /// In CEL, an operand that decides the result outweighs an error in another.
    fn junction(&mut self, operands: &'p [IdedExpr], decisive: bool) -> Result<Term, Stop> {
        let mut result = Ok(Term::of(!decisive));
        for operand in operands {
            match self.test(operand) {
                Ok(holds) if holds == decisive => return Ok(Term::of(decisive)),
                Ok(_) => {}
                Err(lack @ Stop::Lacks(_)) => result = Err(lack),
                Err(refusal) => return Err(refusal),
            }
        }
        result
    }

    fn apply(&mut self, name: &str, arguments: &[Term]) -> Result<Term, Stop> {
        use Term::{Field, List, Optional, Scalar, SizeOf};
        let zero = Term::of(0);
        Ok(match (name, arguments) {
            ("dyn" | op::NOT_STRICTLY_FALSE, [it]) => it.clone(),
            ("string", [it @ (Scalar(Value::String(_)) | Field(_))]) => it.clone(),
            ("string", [Scalar(it)]) => Term::of(it.to_string()),
            ("jsonpatch.escapeKey", [key]) => {
                Term::of(key.text()?.replace('~', "~0").replace('/', "~1"))
            }
            ("resource.Get", [_, resource, _, Field(name)])
                if *resource == Term::of("namespaces") && *name == Path::namespace() =>
            {
                Field(Path::of(&["namespaceObject"]))
            }
            (op::EQUALS, [a, b]) => Term::of(self.are_equal(a, b)?),
            (op::NOT_EQUALS, [a, b]) => Term::of(!self.are_equal(a, b)?),
            (op::IN, [item, all]) => Term::of(self.is_in(item, all)?),
            (op::ADD, [List(a), List(b)]) => List([&a[..], b].concat()),
            (op::ADD, [Field(own), List(more)]) => Term::Extended(own.clone(), more.clone()),
            (op::ADD, [a, b]) => Term::of([a.text()?, b.text()?].concat()),
            // jobpack looks at all of a pod's owners, and nearly every pod has just one.
            (op::INDEX, [Field(it), index]) if it.last() == "ownerReferences" && *index == zero => {
                Field(it.child(EACH))
            }
            (op::INDEX, [it, key]) => self.select(it.clone(), key.text()?)?,
            (op::OPT_INDEX | op::OPT_SELECT, [it, key]) => {
                self.select_if_there(it.clone(), key.text()?)?
            }
            ("orValue", [Optional(it), fallback]) => it.as_deref().unwrap_or(fallback).clone(),
            ("hasValue", [Optional(it)]) => Term::of(it.is_some()),
            ("size", [List(items)]) => Term::of(items.len()),
            ("size", [Field(it)]) if is_a_collection(it) => SizeOf(it.clone()),
            // The API server leaves an empty list or map out, so one that could be read has items.
            (op::GREATER, [SizeOf(_), bound]) if *bound == zero => Term::of(true),
            (op::GREATER, [Scalar(a), Scalar(b)]) if a.is_i64() && b.is_i64() => {
                Term::of(a.as_i64() > b.as_i64())
            }
            ("startsWith" | "endsWith", [it, affix]) => {
                let (affix, is_start) = (affix.text()?, name == "startsWith");
                let glob = if is_start { format!("{affix}*") } else { format!("*{affix}") };
                Term::of(if *it == Field(Path::namespace()) {
                    !affix.contains(['*', '?']) && self.branch.ask(Question::NamespaceLike(glob))
                } else if is_start {
                    it.text()?.starts_with(affix)
                } else {
                    it.text()?.ends_with(affix)
                })
            }
            _ => {
                arguments.iter().try_for_each(|it| it.constant().map(drop))?;
                return refuse(format!(
                    "it uses `{}`, which jobpack cannot evaluate",
                    name.trim_matches('_')
                ));
            }
        })
    }

    fn are_equal(&mut self, a: &Term, b: &Term) -> Result<bool, Stop> {
        Ok(match (a, b) {
            (Term::Scalar(a), Term::Scalar(b)) => a == b,
            (Term::Scalar(_), _) => self.are_equal(b, a)?,
            (_, Term::Scalar(Value::Null)) => false,
            (Term::SizeOf(_), Term::Scalar(size)) if *size == 0 => false,
            (Term::KeyOf(map), key) => self.branch.has(&map.child(key.text()?)),
            (Term::Field(path), Term::Scalar(value)) if path.holds_text() && !value.is_string() => {
                return refuse(format!(
                    "it compares {path}, which is text, with `{value}`, which is not"
                ));
            }
            (Term::Field(path), Term::Scalar(value)) => {
                let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                (*path != Path::namespace() || names::is_dns_label(&text))
                    && self.branch.is(path, &text)
            }
            _ => a.constant()? == b.constant()?,
        })
    }

    fn is_in(&mut self, item: &Term, all: &Term) -> Result<bool, Stop> {
        match all {
            Term::List(items) => {
                items.iter().try_fold(false, |found, it| Ok(found || self.are_equal(item, it)?))
            }
            Term::Map(fields) => Ok(fields.contains_key(item.text()?)),
            Term::Field(map) if map.is_a_string_map() || map.last() == "requests" => {
                Ok(self.branch.has(&map.child(item.text()?)))
            }
            Term::Mapped(list, _) if list.is_a_list_of_containers() => refuse_all_containers(list),
            Term::Mapped(_, each) if matches!(**each, Term::Field(_)) => self.are_equal(each, item),
            _ => Err(all.is_not("a list or a map")),
        }
    }
}

fn is_a_collection(path: &Path) -> bool {
    path.is_a_string_map() || matches!(path.last(), "ownerReferences" | "tolerations")
}
