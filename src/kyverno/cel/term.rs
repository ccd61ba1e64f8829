//! The value of an expression, which may be a part of an object that is not known.

use std::collections::BTreeMap;

use serde_json::Value;

use super::path::Path;

#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    /// Text, a number, a boolean or null.
    Scalar(Value),
    List(Vec<Term>),
    /// Or a typed object.
    Map(BTreeMap<String, Term>),
    Optional(Option<Box<Term>>),
    /// Whatever the object has there.
    Field(Path),
    /// Some key of that map.
    KeyOf(Path),
    SizeOf(Path),
    /// That list, followed by these items.
    Extended(Path, Vec<Term>),
    /// That list, with each item turned into this.
    Mapped(Path, Box<Term>),
}

/// Why a branch ends early.
pub enum Stop {
    /// The original raises an error, since the object lacks this.
    Lacks(Path),
    /// jobpack cannot do the same, for this reason.
    Refused(String),
}

pub fn refuse<T>(reason: impl Into<String>) -> Result<T, Stop> {
    Err(Stop::Refused(reason.into()))
}

impl Term {
    pub fn of(value: impl Into<Value>) -> Self {
        Self::Scalar(value.into())
    }

    pub fn text(&self) -> Result<&str, Stop> {
        match self {
            Self::Scalar(Value::String(text)) => Ok(text),
            _ => Err(self.is_not("text")),
        }
    }

    pub fn constant(&self) -> Result<Value, Stop> {
        match self {
            Self::Scalar(value) => Ok(value.clone()),
            Self::List(items) => items.iter().map(Self::constant).collect(),
            Self::Map(fields) => fields.iter().map(|(key, it)| Ok((key, it.constant()?))).collect(),
            _ => Err(self.is_not("a constant")),
        }
    }

    /// The refusal of this term where something else belongs.
    pub fn is_not(&self, expected: &str) -> Stop {
        Stop::Refused(match self {
            Self::Field(path)
            | Self::KeyOf(path)
            | Self::SizeOf(path)
            | Self::Extended(path, _)
            | Self::Mapped(path, _) => format!("it uses {path}, which is not a constant"),
            _ => format!("it has another kind of value where {expected} belongs"),
        })
    }

    /// Roughly the work of copying it.
    pub fn size(&self) -> usize {
        1 + match self {
            Self::Scalar(value) => value.as_str().map_or(0, |text| text.len() / 16),
            Self::List(items) | Self::Extended(_, items) => items.iter().map(Self::size).sum(),
            Self::Map(fields) => fields.values().map(Self::size).sum(),
            Self::Optional(Some(inner)) | Self::Mapped(_, inner) => inner.size(),
            Self::Optional(None) | Self::Field(_) | Self::KeyOf(_) | Self::SizeOf(_) => 0,
        }
    }
}
