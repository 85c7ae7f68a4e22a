//! Parses a raw text from a JSON object, with mentions as other tools and `extract` write them.

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use crate::{Error, InputMention, MAX_TEXT_BYTES, Metadata, RawText, io::json::lenient::Lenient};

/// The maximum size of a JSON record or a CSV row, in bytes. It allows for the longest text with
/// every character escaped, and for the record's other fields.
pub(super) const MAX_TEXT_RECORD_BYTES: usize = 8 * MAX_TEXT_BYTES;

/// The callback that receives the result of reading each record.
pub(super) type TextVisitor<'a, E> = &'a mut dyn FnMut(Result<RawText, Error>) -> Result<(), E>;

const ID_KEYS: &[&str] = &["id", "title"];
const ENTITIES_KEYS: &[&str] = &["entities", "ents"];
const ENTITY_TYPE_KEYS: &[&str] = &["type", "label"];
/// The values that entity linkers write for a mention that they could not link.
const UNLINKED_IDS: [&str; 6] = ["", "nil", "--nme--", "-1", "none", "null"];

impl<'de> Deserialize<'de> for RawText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let record = Value::deserialize(deserializer)?;
        let id = read_string(&record, ID_KEYS).map_err(de::Error::custom)?;
        parse_fields(record, &id.unwrap_or_default()).map_err(de::Error::custom)
    }
}

/// Parses `record`, which gets `default_id` if it has no id. `reject` converts the cause of a
/// failure to an error at the record's position.
pub(super) fn parse_record(
    record: Value,
    default_id: String,
    reject: impl Fn(String) -> Error,
) -> Result<RawText, Error> {
    let id = match read_string(&record, ID_KEYS) {
        Ok(id) => id.unwrap_or(default_id),
        Err(cause) => return Err(reject(cause).with_text_id(&default_id)),
    };
    parse_fields(record, &id).map_err(|cause| reject(cause).with_text_id(&id))
}

fn parse_fields(record: Value, id: &str) -> Result<RawText, String> {
    let Some(Value::String(text)) = find_field(&record, &["text"]) else {
        return Err(match find_field(&record, &["sents", "doc_key"]) {
            Some(_) => "a document of a corpus, which is for `predict`; a text has \"text\"".into(),
            None => "expected an object with \"text\", a string".into(),
        });
    };
    if text.is_empty()
        && let Some(Value::String(error)) = find_field(&record, &["error"])
    {
        return Err(format!("an error record of an earlier run: {error}"));
    }
    Ok(RawText {
        id: id.to_owned(),
        text: text.clone(),
        mentions: parse_mentions(&record).map_err(|cause| format!("in {id:?}, {cause}"))?,
        metadata: collect_metadata(record),
    })
}

/// Collects the fields of `record` that are not otherwise used. The fields of its `metadata` object
/// move to the top level, unless a key would collide.
fn collect_metadata(record: Value) -> Metadata {
    let get_field = |key: &&str| find_field(&record, &[key]);
    let is_list = |key: &&&str| get_field(key).is_some_and(Value::is_array);
    let mut used_keys = vec!["text", "mentions"];
    used_keys.extend(ID_KEYS.iter().find(|key| get_field(key).is_some()));
    used_keys.extend(ENTITIES_KEYS.iter().filter(is_list));
    if used_keys.contains(&"entities") {
        // These are the facts of an earlier extraction, which the new one replaces.
        used_keys.push("facts");
    }
    let Value::Object(mut fields) = record else {
        return Metadata::default();
    };
    fields.retain(|key, _| !used_keys.iter().any(|used| key.eq_ignore_ascii_case(used)));
    let is_available = |key: &String| key == "metadata" || !fields.contains_key(key);
    if let Some(Value::Object(nested)) = fields.get("metadata")
        && nested.keys().all(is_available)
        && let Some(Value::Object(nested)) = fields.remove("metadata")
    {
        fields.extend(nested);
    }
    Metadata::from(fields)
}

/// Parses a flat list of mentions, or a list of entities that each have a list of mentions.
fn parse_mentions(record: &Value) -> Result<Option<Vec<InputMention>>, String> {
    // Other data has these keys too: a tweet's `entities` are its links and hashtags.
    let entities = ENTITIES_KEYS.iter().find_map(|key| {
        let items = find_field(record, &[key])?.as_array();
        items.filter(|items| !items.is_empty())
    });
    let Some(items) = find_mention_list(record)?.or(entities) else {
        return Ok(None);
    };
    let mut mentions = Vec::new();
    for (index, item) in items.iter().enumerate() {
        let Some(nested_items) = find_mention_list(item)? else {
            mentions.push(parse_mention(item)?);
            continue;
        };
        let entity_type = read_string(item, ENTITY_TYPE_KEYS)?;
        let entity_key = read_entity_id(item, &["entity", "id", "kb_id"])?
            .unwrap_or_else(|| format!("{}{index}", InputMention::ANONYMOUS_KEY_PREFIX));
        for nested_item in nested_items {
            let mention = parse_mention(nested_item)?;
            mentions.push(InputMention {
                entity_type: entity_type.clone().or(mention.entity_type),
                entity_key: Some(entity_key.clone()),
                ..mention
            });
        }
    }
    Ok(Some(mentions))
}

fn parse_mention(item: &Value) -> Result<InputMention, String> {
    // Where a tool writes both keys, its `start` and `end` count words.
    let read_offset = |preferred_key: &str, key: &str| {
        find_field(item, &[preferred_key, key])
            .and_then(|value| usize::deserialize(Lenient(value)).ok())
            .ok_or_else(|| format!("the mention {item} needs {key:?}, a non-negative integer"))
    };
    Ok(InputMention {
        char_span: read_offset("start_char", "start")?..read_offset("end_char", "end")?,
        text: read_string(item, &["text"])?,
        entity_type: read_string(item, ENTITY_TYPE_KEYS)?,
        entity_key: read_entity_id(item, &["entity", "kb_id"])?,
    })
}

fn read_entity_id(item: &Value, keys: &[&str]) -> Result<Option<String>, String> {
    let is_unlinked = |id: &str| {
        UNLINKED_IDS
            .iter()
            .any(|unlinked| unlinked.eq_ignore_ascii_case(id))
    };
    Ok(read_string(item, keys)?.filter(|id| !is_unlinked(id)))
}

/// Returns the value of the first of `keys` that `object` has, in any letter case, and is not null.
fn find_field<'a>(object: &'a Value, keys: &[&str]) -> Option<&'a Value> {
    let fields = object.as_object()?;
    keys.iter().find_map(|&key| {
        let value = fields.get(key).or_else(|| {
            let mut entries = fields.iter();
            entries.find_map(|(name, value)| name.eq_ignore_ascii_case(key).then_some(value))
        });
        value.filter(|value| !value.is_null())
    })
}

/// Returns the value of [`find_field`] as a string. A number is converted to its decimal form.
fn read_string(object: &Value, keys: &[&str]) -> Result<Option<String>, String> {
    match find_field(object, keys) {
        None => Ok(None),
        Some(Value::String(text)) => Ok(Some(text.clone())),
        Some(Value::Number(number)) if number.is_f64() && number.as_f64() > Some(1e15) => {
            Err(format!(
                "{:?} is too large a number to be read exactly; quote it",
                keys[0]
            ))
        }
        Some(Value::Number(number)) => Ok(Some(number.to_string())),
        Some(_) => Err(format!("{:?} must be a string or a number", keys[0])),
    }
}

fn find_mention_list(object: &Value) -> Result<Option<&Vec<Value>>, String> {
    match find_field(object, &["mentions"]) {
        None => Ok(None),
        Some(Value::Array(items)) => Ok(Some(items)),
        Some(_) => Err("\"mentions\" must be a list".to_owned()),
    }
}
