//! A value in a Kyverno policy, with its place, and what can be said about one.

use serde_json::Value;

pub const KEEP_IT: &str = "keep it in Kyverno, which can run beside jobpack";

/// Why something is not carried over.
#[derive(Debug)]
pub struct Refusal {
    pub pointer: String,
    /// The kinds that it concerns, if the rule is carried over for others.
    pub only_for: Option<String>,
    pub reason: String,
    pub cure: String,
}

/// A way in which some pod may come out otherwise than under Kyverno.
#[derive(Clone, Debug)]
pub struct Difference {
    pub pointer: String,
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct Node<'a> {
    pub value: &'a Value,
    /// A JSON pointer within the policy.
    pub pointer: String,
}

/// The API server's copy of a policy has such leftovers as `generate: {clone: {}}`.
fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_blank),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

impl<'a> Node<'a> {
    pub fn root(value: &'a Value) -> Self {
        Self { value, pointer: String::new() }
    }

    fn child(&self, step: &str, value: &'a Value) -> Self {
        let step = step.replace('~', "~0").replace('/', "~1");
        Self { value, pointer: format!("{}/{step}", self.pointer) }
    }

    /// Null if there is no such field.
    pub fn at(&self, key: &str) -> Self {
        self.child(key, &self.value[key])
    }

    /// A field that says something.
    pub fn filled(&self, key: &str) -> Option<Self> {
        Some(self.at(key)).filter(|field| !is_blank(field.value))
    }

    pub fn items(&self) -> Result<Vec<Self>, Refusal> {
        match self.value {
            Value::Null => Ok(Vec::new()),
            Value::Array(items) => {
                Ok(items.iter().enumerate().map(|(at, v)| self.child(&at.to_string(), v)).collect())
            }
            _ => Err(self.refuse("a list belongs here", "start each item with `- `")),
        }
    }

    pub fn fields(&self) -> Result<Vec<(&'a str, Self)>, Refusal> {
        match self.value {
            Value::Null => Ok(Vec::new()),
            Value::Object(fields) => {
                Ok(fields.iter().map(|(key, value)| (&**key, self.child(key, value))).collect())
            }
            _ => Err(self.refuse("keys and values belong here", "write `key: value` pairs")),
        }
    }

    pub fn text(&self) -> Result<&'a str, Refusal> {
        self.value
            .as_str()
            .ok_or_else(|| self.refuse("text belongs here", "give a value in quotes"))
    }

    pub fn texts(&self) -> Result<Vec<&'a str>, Refusal> {
        self.items()?.iter().map(Self::text).collect()
    }

    /// A field that is not read would be dropped without a word.
    pub fn allow_only(&self, known: &[&str]) -> Result<(), Refusal> {
        let mut fields = self.fields()?.into_iter();
        match fields.find(|(key, field)| !known.contains(key) && !is_blank(field.value)) {
            Some((key, field)) => Err(field.refuse(format!("jobpack has no `{key}`"), KEEP_IT)),
            None => Ok(()),
        }
    }

    /// Refuses the first key or text in here that Kyverno would fill in.
    pub fn allow_no_variable(&self) -> Result<(), Refusal> {
        let is_variable = |text: &str| text.contains("{{") || text.contains("$(");
        let refuse = |node: &Self| {
            let cure = "write one rule for each value, or keep it in Kyverno";
            Err(node.refuse("it uses a variable, and jobpack has no template language", cure))
        };
        match self.value {
            Value::String(text) if is_variable(text) => refuse(self),
            Value::Array(_) => self.items()?.iter().try_for_each(Self::allow_no_variable),
            Value::Object(_) => self.fields()?.iter().try_for_each(|(key, field)| {
                if is_variable(key) { refuse(field) } else { field.allow_no_variable() }
            }),
            _ => Ok(()),
        }
    }

    pub fn refuse(&self, reason: impl Into<String>, cure: impl Into<String>) -> Refusal {
        let (reason, cure) = (reason.into(), cure.into());
        Refusal { pointer: self.pointer.clone(), only_for: None, reason, cure }
    }

    pub fn differs(&self, text: impl Into<String>) -> Difference {
        Difference { pointer: self.pointer.clone(), text: text.into() }
    }
}
