//! Evaluates an expression on one branch. Where the result depends on the object, it asks the branch.

mod comprehension;
mod function;

use cel::IdedExpr;
use cel::common::ast::{EntryExpr, Expr, IdedEntryExpr, LiteralValue};
use serde_json::Value;

use super::branch::Branch;
use super::path::Path;
use super::program::{Expression, Program};
use super::term::{Stop, Term, refuse};

/// Variables and comprehensions can double a value at each step.
const MAX_WORK: usize = 20_000;
const MAX_DEPTH: usize = 128;

pub struct Evaluator<'p> {
    program: &'p Program<'p>,
    pub branch: Branch,
    /// Of the comprehensions that are under way.
    locals: Vec<(&'p str, Term)>,
    work: usize,
    depth: usize,
}

impl<'p> Evaluator<'p> {
    pub fn new(program: &'p Program<'p>, branch: Branch) -> Self {
        Self { program, branch, locals: Vec::new(), work: 0, depth: 0 }
    }

    pub fn run(&mut self, expression: &'p Expression) -> Result<Term, Stop> {
        self.branch.pointer.clone_from(&expression.pointer);
        self.evaluate(&expression.tree)
    }

    pub fn holds(&mut self, term: Term) -> Result<bool, Stop> {
        match term {
            Term::Scalar(Value::Bool(holds)) => Ok(holds),
            Term::Field(path) if path.holds_text() => {
                refuse(format!("it takes {path}, which is text, for a condition"))
            }
            Term::Field(path) => Ok(self.branch.is(&path, "true")),
            other => Err(other.is_not("a condition")),
        }
    }

    fn test(&mut self, tree: &'p IdedExpr) -> Result<bool, Stop> {
        self.evaluate(tree).and_then(|term| self.holds(term))
    }

    fn evaluate(&mut self, tree: &'p IdedExpr) -> Result<Term, Stop> {
        if self.work > MAX_WORK || self.depth > MAX_DEPTH {
            return refuse("it computes too much");
        }
        self.depth += 1;
        let result = self.evaluate_node(&tree.expr);
        self.depth -= 1;
        self.work += result.as_ref().map_or(1, Term::size);
        result
    }

    fn evaluate_node(&mut self, node: &'p Expr) -> Result<Term, Stop> {
        match node {
            Expr::Literal(LiteralValue::Boolean(it)) => Ok(Term::of(**it)),
            Expr::Literal(LiteralValue::Int(it)) => Ok(Term::of(**it)),
            Expr::Literal(LiteralValue::String(it)) => Ok(Term::of(it.inner())),
            Expr::Literal(LiteralValue::Null) => Ok(Term::of(Value::Null)),
            Expr::Ident(name) => self.identifier(name),
            Expr::List(list) if list.optional_indices.is_empty() => {
                let items = list.elements.iter().map(|item| self.evaluate(item));
                Ok(Term::List(items.collect::<Result<_, _>>()?))
            }
            Expr::Map(map) => self.entries(&map.entries),
            Expr::Struct(object) => self.entries(&object.entries),
            Expr::Select(it) if matches!(&it.operand.expr, Expr::Ident(name) if name == "variables") =>
            {
                let value = self.variable(&it.field)?;
                Ok(if it.test { Term::of(true) } else { value })
            }
            Expr::Select(it) => {
                let operand = self.evaluate(&it.operand)?;
                match it.test {
                    true => Ok(Term::of(self.look_up(operand, &it.field)?.is_some())),
                    false => self.select(operand, &it.field),
                }
            }
            Expr::Call(call) => self.call(call),
            Expr::Comprehension(it) => self.comprehension(it),
            _ => refuse("it has a kind of literal that jobpack does not read"),
        }
    }

    fn identifier(&self, name: &str) -> Result<Term, Stop> {
        match (self.locals.iter().rfind(|(local, _)| *local == name), name) {
            (Some((_, term)), _) => Ok(term.clone()),
            (None, "object" | "namespaceObject" | "request") => Ok(Term::Field(Path::of(&[name]))),
            (None, "oldObject") => Ok(Term::of(Value::Null)),
            _ => refuse(format!("it uses `{name}`, which is not a constant")),
        }
    }

    fn variable(&mut self, name: &str) -> Result<Term, Stop> {
        let mut variables = self.program.variables.iter();
        let Some((_, expression)) = variables.find(|(own, _)| *own == name) else {
            return refuse(format!("it has no variable `{name}`"));
        };
        let (user, locals) = (self.branch.pointer.clone(), std::mem::take(&mut self.locals));
        let result = self.run(expression);
        self.locals = locals;
        if !matches!(result, Err(Stop::Refused(_))) {
            self.branch.pointer = user;
        }
        result
    }

    fn entries(&mut self, entries: &'p [IdedEntryExpr]) -> Result<Term, Stop> {
        let entry = |it: &'p IdedEntryExpr| match &it.expr {
            EntryExpr::StructField(it) if !it.optional => {
                Ok((it.field.clone(), self.evaluate(&it.value)?))
            }
            EntryExpr::MapEntry(it) if !it.optional => {
                Ok((self.evaluate(&it.key)?.text()?.to_owned(), self.evaluate(&it.value)?))
            }
            _ => refuse("it has an optional entry, which jobpack does not read"),
        };
        Ok(Term::Map(entries.iter().map(entry).collect::<Result<_, _>>()?))
    }

    fn select(&mut self, operand: Term, field: &str) -> Result<Term, Stop> {
        let missing = match &operand {
            Term::Optional(_) => return self.select_if_there(operand, field),
            Term::Field(path) => Stop::Lacks(path.child(field)),
            _ => Stop::Refused(format!("it reads a `{field}` that is not there")),
        };
        self.look_up(operand, field)?.ok_or(missing)
    }

    fn select_if_there(&mut self, operand: Term, field: &str) -> Result<Term, Stop> {
        Ok(Term::Optional(self.look_up(operand, field)?.map(Box::new)))
    }

    fn look_up(&mut self, operand: Term, field: &str) -> Result<Option<Term>, Stop> {
        let path = match operand {
            Term::Map(mut fields) => return Ok(fields.remove(field)),
            Term::Optional(None) => return Ok(None),
            Term::Optional(Some(inner)) => return self.look_up(*inner, field),
            Term::Field(path) => path.child(field),
            other => return Err(other.is_not("an object")),
        };
        let kind = self.branch.matched.kind;
        Ok(match path.steps()[..] {
            ["object", "kind"] => Some(Term::of(kind)),
            ["request", "kind"] => Some(Term::Map([("kind".into(), Term::of(kind))].into())),
            ["request", "operation"] => Some(Term::of("CREATE")),
            ["object", "metadata", "namespace"] | ["namespaceObject", "metadata", "name"] => {
                Some(Term::Field(Path::namespace()))
            }
            _ => match self.branch.constant_at(&path) {
                Some(value) => Some(Term::of(value.clone())),
                None => self.branch.has(&path).then(|| Term::Field(path.clone())),
            },
        })
    }
}
