//! The extra fields of an input record, which are copied to the output.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

/// A JSON object. It is held as text, which takes a fraction of the memory of a parsed one.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Metadata(String);

impl Metadata {
    /// Returns whether the object has no fields.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the object as compact JSON, or an empty string if it has no fields.
    pub fn as_json(&self) -> &str {
        &self.0
    }

    /// Parses the object into a map of its fields.
    pub fn to_map(&self) -> Map<String, Value> {
        serde_json::from_str(&self.0).unwrap_or_default()
    }
}

impl From<Map<String, Value>> for Metadata {
    fn from(fields: Map<String, Value>) -> Self {
        if fields.is_empty() {
            Self::default()
        } else {
            Self(Value::Object(fields).to_string())
        }
    }
}

impl Serialize for Metadata {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_map().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Metadata {
    /// Reads any value other than an object as empty metadata.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match Value::deserialize(deserializer)? {
            Value::Object(fields) => fields.into(),
            _ => Self::default(),
        })
    }
}
