//! The macros `exists`, `all`, `map` and `filter`, as the parser has expanded them.

use cel::IdedExpr;
use cel::common::ast::{ComprehensionExpr, Expr, operators as op};

use super::Evaluator;
use crate::kyverno::cel::path::{EACH, Path};
use crate::kyverno::cel::term::{Stop, Term, refuse};

impl<'p> Evaluator<'p> {
    pub(super) fn comprehension(&mut self, it: &'p ComprehensionExpr) -> Result<Term, Stop> {
        let outer = self.locals.len();
        let result = match self.evaluate(&it.iter_range)? {
            _ if it.iter_var2.is_some() => refuse("it has a loop with two variables"),
            Term::List(items) => self.over_constants(it, items),
            Term::Map(fields) => {
                self.over_constants(it, fields.into_keys().map(Term::of).collect())
            }
            Term::Field(path) => self.over_a_field(it, path),
            other => Err(other.is_not("a list or a map")),
        };
        self.locals.truncate(outer);
        result
    }

    fn over_constants(
        &mut self,
        it: &'p ComprehensionExpr,
        items: Vec<Term>,
    ) -> Result<Term, Stop> {
        let (mut so_far, outer) = (self.evaluate(&it.accu_init)?, self.locals.len());
        for item in items {
            self.locals.extend([(&*it.accu_var, so_far), (&*it.iter_var, item)]);
            so_far = self.evaluate(&it.loop_step)?;
            self.locals.truncate(outer);
        }
        self.locals.push((&it.accu_var, so_far));
        self.evaluate(&it.result)
    }

    /// The body is evaluated once, for an item that stands for them all.
    fn over_a_field(&mut self, it: &'p ComprehensionExpr, path: Path) -> Result<Term, Stop> {
        let beyond = || refuse(format!("jobpack cannot follow this loop over {path}"));
        let Expr::Call(step) = &it.loop_step.expr else { return beyond() };
        let item = match path.is_a_string_map() {
            true => Term::KeyOf(path.clone()),
            false => Term::Field(path.child(EACH)),
        };
        self.locals.push((&it.iter_var, item));
        match (&*step.func_name, &step.args[..]) {
            (op::LOGICAL_OR | op::LOGICAL_AND, _) if path.is_a_list_of_containers() => {
                refuse_all_containers(&path)
            }
            (macro_ @ (op::LOGICAL_OR | op::LOGICAL_AND), [_, body])
                if asks_for_any_item(body, &it.iter_var, macro_ == op::LOGICAL_OR) =>
            {
                if path.last() == "tolerations" && !tests_for_presence(body) {
                    let text = "Kyverno can fail for a pod that has a toleration without a key, and \
                        jobpack goes on";
                    self.branch.differs(text.into());
                }
                let answer = self.test(body)?;
                if compares_twice(body, macro_ == op::LOGICAL_OR) {
                    beyond()
                } else {
                    Ok(Term::of(answer))
                }
            }
            (op::ADD, [_, IdedExpr { expr: Expr::List(body), .. }]) if body.elements.len() == 1 => {
                Ok(Term::Mapped(path, self.evaluate(&body.elements[0])?.into()))
            }
            _ => beyond(),
        }
    }
}

/// A branch has one answer for "any container" and for "this container", and a default request
/// takes it for the second.
pub(super) fn refuse_all_containers<T>(list: &Path) -> Result<T, Stop> {
    refuse(format!("it asks about {list} as a whole, and jobpack decides for each container"))
}

/// A branch answers whether any item is so. That is what `exists` asks of a comparison, and what
/// `all` asks of its negation. `is_positive` is true for the first.
fn asks_for_any_item(body: &IdedExpr, item: &str, is_positive: bool) -> bool {
    let is_plain = |operand: &IdedExpr| !tests_the_item(operand, item, false);
    match &body.expr {
        Expr::Select(it) => it.test && is_positive && is_plain(&it.operand),
        Expr::Call(call) => match &*call.func_name {
            op::EQUALS | op::IN => is_positive && call.args.iter().all(is_plain),
            op::NOT_EQUALS => !is_positive && call.args.iter().all(is_plain),
            op::LOGICAL_NOT => call.args.iter().all(|it| asks_for_any_item(it, item, !is_positive)),
            op::LOGICAL_AND | op::LOGICAL_OR => {
                call.args.iter().all(|it| asks_for_any_item(it, item, is_positive))
            }
            _ => false,
        },
        _ => false,
    }
}

/// Whether one item must meet two comparisons. A branch would let a different item meet each.
fn compares_twice(body: &IdedExpr, is_positive: bool) -> bool {
    let Expr::Call(call) = &body.expr else { return false };
    let both = if is_positive { op::LOGICAL_AND } else { op::LOGICAL_OR };
    let is_positive = is_positive != (call.func_name == op::LOGICAL_NOT);
    call.func_name == both && call.args.iter().all(compares)
        || call.args.iter().any(|it| compares_twice(it, is_positive))
}

fn compares(body: &IdedExpr) -> bool {
    matches!(&body.expr, Expr::Call(call)
        if [op::EQUALS, op::NOT_EQUALS, op::IN].contains(&&*call.func_name) || call.args.iter().any(compares))
}

/// Whether an operand has a condition on the item in it, which the comparison could negate. In
/// doubt, it has.
fn tests_the_item(operand: &IdedExpr, item: &str, is_in_a_test: bool) -> bool {
    match &operand.expr {
        Expr::Literal(_) => false,
        Expr::Ident(name) => is_in_a_test && name == item,
        Expr::Select(it) => tests_the_item(&it.operand, item, is_in_a_test || it.test),
        Expr::List(list) => list.elements.iter().any(|it| tests_the_item(it, item, is_in_a_test)),
        Expr::Call(call) => {
            let only_reads = matches!(
                &*call.func_name,
                op::INDEX | op::OPT_INDEX | op::OPT_SELECT | "orValue" | "dyn" | "string"
            );
            let mut operands = call.target.as_deref().into_iter().chain(&call.args);
            operands.any(|it| tests_the_item(it, item, is_in_a_test || !only_reads))
        }
        _ => true,
    }
}

fn tests_for_presence(body: &IdedExpr) -> bool {
    match &body.expr {
        Expr::Select(it) => it.test,
        Expr::Call(call) => call.args.iter().any(tests_for_presence),
        _ => false,
    }
}
