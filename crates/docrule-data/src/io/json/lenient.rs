//! Deserializes JSON as scripts and data frames write it, into any type that serde can read.
//!
//! An adapter sits between serde_json and the type, so records still stream and nothing is buffered.
//! It is essential for optional keys, which serde would silently ignore if their case differed.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{
        DeserializeOwned, DeserializeSeed, Error, IntoDeserializer, MapAccess, SeqAccess,
        Unexpected, Visitor,
    },
    forward_to_deserialize_any,
};

use crate::number;

/// Parses `text` like `serde_json::from_str`, but leniently.
///
/// Keys and enum variants may be in any letter case, and a number may be in quotes. `3.0` is an
/// integer, `1` and `"True"` are true, and an integer is also a string. The variants of an enum must
/// have no fields.
///
/// # Errors
///
/// Returns serde_json's error if `text` is not JSON, or does not match `T`.
pub fn parse_json<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(text).map(|Lenient(value)| value)
}

/// Wraps a value, a deserializer, a seed or a sequence, and applies the rules of [`parse_json`].
pub(crate) struct Lenient<T>(pub(crate) T);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Lenient<T> {
    #[inline]
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::deserialize(Lenient(deserializer)).map(Self)
    }
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for Lenient<S> {
    type Value = S::Value;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<S::Value, D::Error> {
        self.0.deserialize(Lenient(deserializer))
    }
}

impl<'de, A: SeqAccess<'de>> SeqAccess<'de> for Lenient<A> {
    type Error = A::Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.0.next_element_seed(Lenient(seed))
    }
}

macro_rules! forward_to_scalar_visitor {
    ($($method:ident => $kind:expr),*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
            self.0.deserialize_any(ScalarVisitor::<V, { $kind }>(visitor))
        }
    )*};
}

impl<'de, D: Deserializer<'de>> Deserializer<'de> for Lenient<D> {
    type Error = D::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_any(visitor)
    }

    /// Only words are read through this method. They are most of a corpus, so it converts nothing.
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_str(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_ignored_any(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_option(Nested(visitor, KnownKeys::NONE))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_seq(Nested(visitor, KnownKeys::NONE))
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_map(Nested(visitor, KnownKeys::NONE))
    }

    /// Accepts only an object. serde would also accept a list, whose field order is undocumented.
    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        keys: Names,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.0
            .deserialize_map(Nested(visitor, KnownKeys::new(keys)))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: Names,
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        let name = String::deserialize(self.0)?;
        visitor.visit_enum(canonicalize_case(&name, variants).into_deserializer())
    }

    forward_to_scalar_visitor! {
        deserialize_u32 => INTEGER, deserialize_u64 => INTEGER,
        deserialize_f32 => FLOAT, deserialize_f64 => FLOAT,
        deserialize_string => STRING,
        deserialize_bool => BOOLEAN
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 char bytes byte_buf unit unit_struct newtype_struct tuple_struct
        identifier
    }
}

type Names = &'static [&'static str];

/// Returns the entry of `known_names` that equals `name` in any letter case, or else `name`.
#[inline]
fn canonicalize_case(name: &str, known_names: Names) -> &str {
    known_names
        .iter()
        .find(|known_name| known_name.eq_ignore_ascii_case(name))
        .map_or(name, |known_name| known_name)
}

#[inline]
fn has_uppercase(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_uppercase())
}

/// The field names of a struct.
#[derive(Clone, Copy)]
struct KnownKeys {
    names: Names,
    is_all_lowercase: bool,
}

impl KnownKeys {
    const NONE: Self = Self {
        names: &[],
        is_all_lowercase: true,
    };

    #[inline]
    fn new(names: Names) -> Self {
        Self {
            names,
            is_all_lowercase: !names.iter().any(|name| has_uppercase(name)),
        }
    }

    /// Returns the field name that equals `key` in any letter case, or else `key`.
    #[inline]
    fn canonicalize_key(self, key: &str) -> &str {
        // Nearly every key takes this path, which skips the search.
        if self.is_all_lowercase && !has_uppercase(key) {
            return key;
        }
        canonicalize_case(key, self.names)
    }
}

/// Passes a key in its canonical case to the seed that identifies a struct's fields.
struct KeySeed<S> {
    seed: S,
    known_keys: KnownKeys,
}

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for KeySeed<S> {
    type Value = S::Value;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<S::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<'de, S: DeserializeSeed<'de>> Visitor<'de> for KeySeed<S> {
    type Value = S::Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a key")
    }

    #[inline]
    fn visit_str<E: Error>(self, key: &str) -> Result<S::Value, E> {
        self.seed
            .deserialize(self.known_keys.canonicalize_key(key).into_deserializer())
    }
}

/// Wraps the visitor of an option, a list or an object, or the entries of an object, so that nested
/// values are lenient too. The second field is the object's known keys.
struct Nested<T>(T, KnownKeys);

impl<'de, V: Visitor<'de>> Visitor<'de> for Nested<V> {
    type Value = V::Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.expecting(formatter)
    }

    fn visit_none<E: Error>(self) -> Result<V::Value, E> {
        self.0.visit_none()
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<V::Value, D::Error> {
        self.0.visit_some(Lenient(deserializer))
    }

    #[inline]
    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<V::Value, A::Error> {
        self.0.visit_seq(Lenient(items))
    }

    #[inline]
    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<V::Value, A::Error> {
        self.0.visit_map(Nested(entries, self.1))
    }
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Nested<A> {
    type Error = A::Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, A::Error> {
        self.0.next_key_seed(KeySeed {
            seed,
            known_keys: self.1,
        })
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, A::Error> {
        self.0.next_value_seed(Lenient(seed))
    }
}

// The values of `ScalarVisitor`'s `KIND`. A const parameter cannot be an enum.
const INTEGER: u8 = 0;
const FLOAT: u8 = 1;
const STRING: u8 = 2;
const BOOLEAN: u8 = 3;

/// Converts a JSON scalar to the `KIND` of value that the wrapped visitor expects.
struct ScalarVisitor<V, const KIND: u8>(V);

impl<'de, V: Visitor<'de>, const KIND: u8> ScalarVisitor<V, KIND> {
    #[cold]
    fn convert_text<E: Error>(self, text: &str, unexpected: Unexpected) -> Result<V::Value, E> {
        match (KIND, number::parse_integer(text), number::parse_float(text)) {
            (INTEGER, Some(integer), _) => self.0.visit_u64(integer),
            (FLOAT, _, Some(float)) => self.0.visit_f64(float),
            (STRING, Some(integer), _) => self.0.visit_str(&integer.to_string()),
            (BOOLEAN, Some(integer @ (0 | 1)), _) => self.0.visit_bool(integer == 1),
            (BOOLEAN, ..) if let Ok(boolean) = text.to_lowercase().parse() => {
                self.0.visit_bool(boolean)
            }
            _ => Err(E::invalid_value(unexpected, &self)),
        }
    }
}

impl<'de, V: Visitor<'de>, const KIND: u8> Visitor<'de> for ScalarVisitor<V, KIND> {
    type Value = V::Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match KIND {
            INTEGER => formatter.write_str("a non-negative integer"),
            FLOAT => formatter.write_str("a number"),
            BOOLEAN => formatter.write_str("true or false"),
            _ => self.0.expecting(formatter),
        }
    }

    fn visit_bool<E: Error>(self, boolean: bool) -> Result<V::Value, E> {
        match KIND {
            BOOLEAN => self.0.visit_bool(boolean),
            _ => Err(E::invalid_type(Unexpected::Bool(boolean), &self)),
        }
    }

    #[inline]
    fn visit_u64<E: Error>(self, integer: u64) -> Result<V::Value, E> {
        match KIND {
            INTEGER | FLOAT => self.0.visit_u64(integer),
            _ => self.convert_text(&integer.to_string(), Unexpected::Unsigned(integer)),
        }
    }

    fn visit_i64<E: Error>(self, negative: i64) -> Result<V::Value, E> {
        self.convert_text(&negative.to_string(), Unexpected::Signed(negative))
    }

    fn visit_f64<E: Error>(self, float: f64) -> Result<V::Value, E> {
        match KIND {
            FLOAT => self.0.visit_f64(float),
            // A large float has lost digits. It is formatted with an exponent, and so rejected.
            _ => self.convert_text(&format!("{float:?}"), Unexpected::Float(float)),
        }
    }

    #[inline]
    fn visit_str<E: Error>(self, text: &str) -> Result<V::Value, E> {
        match KIND {
            STRING => self.0.visit_str(text),
            _ => self.convert_text(text, Unexpected::Str(text)),
        }
    }
}
