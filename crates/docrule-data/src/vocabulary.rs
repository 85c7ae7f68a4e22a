//! A bidirectional map between names and dense integer ids.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};

/// Assigns ids from 0 to names, in insertion order. Its serialized form is a list of strings.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Vocabulary {
    names: Vec<Box<str>>,
    ids: FxHashMap<Box<str>, u32>,
}

impl Vocabulary {
    /// Creates a vocabulary of the distinct `names` in byte order, so that ids do not depend on the
    /// order of the data.
    pub fn sorted(names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut distinct = Self::from_iter(names).names;
        distinct.sort_unstable();
        Self::from_iter(distinct)
    }

    /// Returns the id of `name`, and adds the name if it is new.
    pub fn intern(&mut self, name: &str) -> u32 {
        self.get_id(name).unwrap_or_else(|| {
            let id = u32::try_from(self.names.len()).expect("fewer than 2^32 names");
            self.names.push(name.into());
            self.ids.insert(name.into(), id);
            id
        })
    }

    /// Returns the id of `name`, or `None` if it is not in the vocabulary.
    pub fn get_id(&self, name: &str) -> Option<u32> {
        self.ids.get(name).copied()
    }

    /// Returns the name that has `id`.
    ///
    /// # Panics
    ///
    /// Panics if `id` is out of range.
    pub fn get_name(&self, id: u32) -> &str {
        &self.names[id as usize]
    }

    /// Returns the number of names.
    pub fn len(&self) -> usize {
        self.names.len()
    }

    /// Returns whether there are no names.
    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    /// Returns the names, in the order of their ids.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> + Clone {
        self.names.iter().map(|name| &**name)
    }
}

impl<S: AsRef<str>> FromIterator<S> for Vocabulary {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        let mut vocabulary = Self::default();
        for name in names {
            vocabulary.intern(name.as_ref());
        }
        vocabulary
    }
}

impl Serialize for Vocabulary {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de> Deserialize<'de> for Vocabulary {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut vocabulary = Self::default();
        for (index, name) in Vec::<String>::deserialize(deserializer)?.iter().enumerate() {
            // Merging a duplicate would shift every later id.
            if vocabulary.intern(name) as usize != index {
                return Err(D::Error::custom(format!(
                    "the name {name:?} is listed twice"
                )));
            }
        }
        Ok(vocabulary)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Vocabulary;

    #[test]
    fn a_vocabulary_is_a_list_of_distinct_names() {
        let vocabulary = Vocabulary::sorted(["b", "a", "b"]);
        assert_eq!(
            (vocabulary.get_id("b"), vocabulary.get_name(0)),
            (Some(1), "a")
        );
        assert_eq!(
            serde_json::to_value(&vocabulary).unwrap(),
            json!(["a", "b"])
        );
        assert_eq!(
            serde_json::from_value::<Vocabulary>(json!(["a", "b"])).unwrap(),
            vocabulary
        );
        assert!(serde_json::from_value::<Vocabulary>(json!(["a", "a"])).is_err());
    }
}
