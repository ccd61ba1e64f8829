//! A policy's expressions, parsed.

use cel::IdedExpr;
use cel::parser::Parser;

use crate::kyverno::node::{KEEP_IT, Node, Refusal};

const MAX_EXPRESSION_BYTES: usize = 16 * 1024;
const MAX_NESTING: u16 = 32;

pub struct Program<'a> {
    /// The API server is stricter than Kyverno in what a mutation may do.
    pub is_admission_policy: bool,
    pub variables: Vec<(&'a str, Expression)>,
    pub conditions: Vec<Expression>,
    pub mutations: Vec<(PatchType, Expression)>,
}

pub struct Expression {
    pub tree: IdedExpr,
    /// Where it is in the policy.
    pub pointer: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PatchType {
    ApplyConfiguration,
    JsonPatch,
}

impl<'a> Program<'a> {
    pub fn parse(spec: &Node<'a>, is_admission_policy: bool) -> Result<Self, Refusal> {
        let variable = |it: &Node<'a>| Ok((it.at("name").text()?, parse(it)?));
        let mutation = |it: &Node<'a>| match it.at("patchType").text()? {
            "ApplyConfiguration" => {
                Ok((PatchType::ApplyConfiguration, parse(&it.at("applyConfiguration"))?))
            }
            "JSONPatch" => Ok((PatchType::JsonPatch, parse(&it.at("jsonPatch"))?)),
            other => Err(it.at("patchType").refuse(
                format!("`{other}` is no patch type"),
                "write `ApplyConfiguration` or `JSONPatch`",
            )),
        };
        Ok(Self {
            is_admission_policy,
            variables: spec
                .at("variables")
                .items()?
                .iter()
                .map(variable)
                .collect::<Result<_, _>>()?,
            conditions: spec
                .at("matchConditions")
                .items()?
                .iter()
                .map(parse)
                .collect::<Result<_, _>>()?,
            mutations: spec
                .at("mutations")
                .items()?
                .iter()
                .map(mutation)
                .collect::<Result<_, _>>()?,
        })
    }
}

fn parse(holder: &Node<'_>) -> Result<Expression, Refusal> {
    let node = holder.at("expression");
    let text = node.text()?;
    if text.len() > MAX_EXPRESSION_BYTES {
        let reason = format!("this expression is over {} KiB", MAX_EXPRESSION_BYTES / 1024);
        return Err(node.refuse(reason, format!("split the mutation, or {KEEP_IT}")));
    }
    let parser = Parser::new().enable_optional_syntax(true).max_recursion_depth(MAX_NESTING);
    let tree = parser.parse(text).map_err(|faults| {
        let first = faults.errors.first().map(|it| format!(": {} (its line {})", it.msg, it.pos.0));
        let reason = format!("this expression cannot be parsed{}", first.unwrap_or_default());
        node.refuse(reason, "mend the expression")
    })?;
    Ok(Expression { tree, pointer: node.pointer })
}
