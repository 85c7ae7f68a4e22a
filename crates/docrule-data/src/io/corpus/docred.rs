//! DocRED's JSON layout of a document, which is also the serialized form of [`Document`].

use std::{borrow::Cow, ops::Range};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::validator::{CorpusValidator, DocumentRecord};
use crate::{
    Document, Entity, Label, Mention, Words, io::json::lenient::Lenient,
    text::normalize::has_same_letters,
};

impl Serialize for Document {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Record::from_document(self).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Lenient(record) = Lenient::<Record>::deserialize(deserializer)?;
        let mut validator = CorpusValidator::default();
        let mut document = record
            .into_document(&mut validator)
            .map_err(de::Error::custom)?;
        validator.check_mentions().map_err(de::Error::custom)?;
        validator.warnings.clean_document(&mut document);
        Ok(document)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Record<'a> {
    title: Cow<'a, str>,
    #[serde(rename = "sents")]
    words: Cow<'a, Words>,
    /// The mentions of each entity.
    #[serde(rename = "vertexSet")]
    entities: Vec<Vec<MentionRecord<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    labels: Option<Cow<'a, [Label]>>,
}

#[derive(Serialize, Deserialize)]
#[serde(expecting = "a mention with name, type, sent_id and pos")]
struct MentionRecord<'a> {
    name: Cow<'a, str>,
    #[serde(rename = "type")]
    entity_type: Cow<'a, str>,
    #[serde(rename = "sent_id")]
    sentence_index: usize,
    /// The start and the exclusive end, as word indices relative to the sentence.
    #[serde(rename = "pos", deserialize_with = "deserialize_word_offsets")]
    word_offsets: [usize; 2],
    /// An extension of DocRED's format, so that a conversion keeps character offsets.
    #[serde(rename = "char_pos", skip_serializing_if = "Option::is_none")]
    char_offsets: Option<[usize; 2]>,
}

/// Some tools write -1 for a mention that they could not locate. It becomes an empty span.
fn deserialize_word_offsets<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<[usize; 2], D::Error> {
    let offsets = <[f64; 2]>::deserialize(deserializer)?;
    if offsets.iter().any(|offset| offset.fract() != 0.0) {
        return Err(de::Error::custom(format!(
            "pos {offsets:?} is not two integers"
        )));
    }
    if offsets.iter().any(|&offset| offset < 0.0) {
        return Ok([0, 0]);
    }
    Ok(offsets.map(|offset| offset as usize))
}

impl<'a> Record<'a> {
    fn from_document(document: &'a Document) -> Self {
        let convert_entity = |entity: &'a Entity| {
            let mentions = entity.mentions.iter();
            mentions
                .map(|mention| MentionRecord::from_mention(mention, &document.words))
                .collect()
        };
        Self {
            title: Cow::Borrowed(&document.title),
            words: Cow::Borrowed(&document.words),
            entities: document.entities.iter().map(convert_entity).collect(),
            labels: document.labels.as_deref().map(Cow::Borrowed),
        }
    }
}

impl DocumentRecord for Record<'_> {
    /// Checks every index, so that no later code has to.
    fn into_document(self, validator: &mut CorpusValidator) -> Result<Document, String> {
        let title = self.title.into_owned();
        let words = self.words.into_owned();
        let mut entities = Vec::with_capacity(self.entities.len());
        for (entity_index, records) in self.entities.into_iter().enumerate() {
            entities.push(build_entity(
                &title,
                &words,
                entity_index,
                records,
                validator,
            )?);
        }
        let labels = self.labels.map(Cow::into_owned);
        for label in labels.iter().flatten() {
            validate_label(label, entities.len())
                .map_err(|cause| format!("in {title:?}, {cause}"))?;
        }
        Ok(Document {
            title,
            words,
            entities,
            labels,
        })
    }
}

fn validate_label(label: &Label, entity_count: usize) -> Result<(), String> {
    let Label {
        head,
        tail,
        relation,
        ..
    } = label;
    if relation.is_empty() {
        return Err(format!("the label ({head}, {tail}) has no relation"));
    }
    if *head.max(tail) >= entity_count {
        return Err(format!(
            "the label {relation}({head}, {tail}) is out of range: the document has \
             {entity_count} entities, counted from 0"
        ));
    }
    Ok(())
}

/// Converts the mention `records` of entity `entity_index` in the document named `title`.
fn build_entity(
    title: &str,
    words: &Words,
    entity_index: usize,
    records: Vec<MentionRecord>,
    validator: &mut CorpusValidator,
) -> Result<Entity, String> {
    let add_context = |cause: String| format!("in {title:?}, entity {entity_index}: {cause}");
    let mut mentions = Vec::with_capacity(records.len());
    let mut first_invalid_record = None;
    for record in records {
        if let Some(offsets @ [start, end]) = record.char_offsets
            && start > end
        {
            return Err(add_context(format!(
                "{:?} has char_pos {offsets:?}, which ends before it starts",
                record.name
            )));
        }
        let word_span = match record.resolve_word_span(words) {
            Ok(word_span) => word_span,
            Err(cause) => {
                validator.record_invalid_span(|| add_context(cause));
                first_invalid_record.get_or_insert(record);
                continue;
            }
        };
        if record.matches_words(words, &word_span) {
            validator.record_match();
        } else {
            validator.record_mismatch(|| {
                add_context(format!(
                    "pos {:?} of sentence {} is {:?}, not {:?}",
                    record.word_offsets,
                    record.sentence_index,
                    words.join_span(&word_span),
                    record.name
                ))
            });
        }
        let crosses_sentences = words
            .get_sentence(record.sentence_index)
            .is_some_and(|sentence| word_span.end > sentence.end);
        validator.warnings.mentions_across_sentences += usize::from(crosses_sentences);
        mentions.push(record.into_mention(word_span));
    }
    // Labels and predictions refer to entities by index, so no entity can be dropped.
    if mentions.is_empty() {
        let record = first_invalid_record
            .ok_or_else(|| format!("in {title:?}, entity {entity_index} has no mention"))?;
        let word_index = record
            .find_nearest_word(words)
            .ok_or_else(|| add_context("the document has no words".to_owned()))?;
        mentions.push(record.into_mention(word_index..word_index + 1));
    }
    Ok(Entity { mentions })
}

impl<'a> MentionRecord<'a> {
    fn from_mention(mention: &'a Mention, words: &Words) -> Self {
        let Range { start, end } = mention.word_span;
        let sentence_index = words.get_sentence_index(start);
        let sentence = words.get_sentence(sentence_index).unwrap_or_default();
        let char_span = mention.char_span.as_ref();
        Self {
            name: Cow::Borrowed(&mention.name),
            entity_type: Cow::Borrowed(&mention.entity_type),
            sentence_index,
            word_offsets: [start - sentence.start, end - sentence.start],
            char_offsets: char_span.map(|span| [span.start, span.end]),
        }
    }

    /// Returns the mention's word indices relative to the document.
    fn resolve_word_span(&self, words: &Words) -> Result<Range<usize>, String> {
        let name = &self.name;
        let sentence_index = self.sentence_index;
        let [start, end] = self.word_offsets;
        let Some(sentence) = words.get_sentence(sentence_index) else {
            return Err(format!(
                "{name:?} has sent_id {sentence_index}, but there are {} sentences, counted from 0",
                words.sentences().len()
            ));
        };
        if start >= end || start >= sentence.len() || end > words.len() - sentence.start {
            return Err(format!(
                "{name:?} has pos [{start}, {end}], which is not a span of the {} words of \
                 sentence {sentence_index}",
                sentence.len()
            ));
        }
        Ok(sentence.start + start..sentence.start + end)
    }

    /// Returns whether the name is empty, or has the letters of the words in `word_span`.
    fn matches_words(&self, words: &Words, word_span: &Range<usize>) -> bool {
        // An end that is too large by one often adds only a period or a comma.
        let last_word = words.get(word_span.end - 1);
        let has_extra_punctuation =
            word_span.len() > 1 && matches!(last_word, "." | ",") && !self.name.contains(last_word);
        self.name.is_empty()
            || (!has_extra_punctuation
                && has_same_letters(words.get_concatenated(word_span), &self.name))
    }

    /// Returns the index of the word nearest to an invalid span, or `None` if `words` is empty.
    fn find_nearest_word(&self, words: &Words) -> Option<usize> {
        let last_index = words.len().checked_sub(1)?;
        let Some(sentence) = words.get_sentence(self.sentence_index) else {
            return Some(last_index);
        };
        let offset = self.word_offsets[0].min(sentence.len().saturating_sub(1));
        Some(last_index.min(sentence.start + offset))
    }

    fn into_mention(self, word_span: Range<usize>) -> Mention {
        Mention {
            name: self.name.into_owned(),
            entity_type: self.entity_type.into_owned(),
            word_span,
            char_span: self.char_offsets.map(|[start, end]| start..end),
        }
    }
}
