//! What can be told about a value without running the script.

use serde_json::Value;

use crate::chore::EventType;
use crate::kubernetes::resource::ResourceName;

#[derive(Debug, Clone)]
pub enum Known {
    Nothing,
    Unit,
    Bool,
    /// A bool that says whether the event is of this type.
    IsEvent(EventType),
    Number,
    /// With its value, for a param.
    Text(Option<String>),
    /// A quoted value in the script itself, which no change of params can mend.
    Literal(String),
    Map,
    /// Labels or annotations.
    MapOfText,
    Metadata,
    Event,
    EventType,
    Params,
    Handle(Handle),
}

/// In each field, `None` means that it isn't known.
#[derive(Debug, Clone)]
pub struct Handle {
    pub resource: ResourceName,
    pub cluster: Option<String>,
    pub namespace: Option<Option<String>>,
}

impl Known {
    pub fn of_param(value: &Value) -> Self {
        match value {
            Value::Bool(_) => Self::Bool,
            Value::Number(_) => Self::Number,
            Value::String(text) => Self::Text(Some(text.clone())),
            _ => Self::Nothing,
        }
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => text.as_deref(),
            Self::Literal(text) => Some(text),
            _ => None,
        }
    }

    pub fn is_map(&self) -> bool {
        matches!(self, Self::Map | Self::MapOfText | Self::Metadata | Self::Event | Self::Params)
    }

    /// Values of two different ones are never equal, less or greater.
    pub fn scalar_type(&self) -> Option<&'static str> {
        match self {
            Self::Bool | Self::IsEvent(_) => Some("a bool"),
            Self::Number => Some("a number"),
            Self::Text(_) | Self::Literal(_) | Self::EventType => Some("a string"),
            _ => None,
        }
    }
}
