//! The result of extraction from a raw text: its entities, and its facts with their support.
//!
//! `docrule extract --format jsonl` writes one [`Extraction`] on each line. Every offset counts
//! Unicode code points from the start of [`Extraction::text`], and every end offset is exclusive.

use std::{fmt, ops::Range};

use serde::{Deserialize, Serialize};

use crate::{Metadata, collapse_whitespace, segment::compute_char_starts};

/// One text, with the entities and facts that were extracted from it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Extraction {
    /// The id of the input record, or the path of the input file.
    pub id: String,
    /// The input text, without a byte order mark.
    pub text: String,
    /// The entities. Facts refer to them by index.
    pub entities: Vec<ExtractedEntity>,
    /// The facts, in descending order of probability.
    pub facts: Vec<ExtractedFact>,
    /// The other fields of the input record.
    #[serde(default, skip_serializing_if = "Metadata::is_empty")]
    pub metadata: Metadata,
    /// In an error record, the reason that the text was not processed. The only other field that
    /// such a record sets is `id`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// A span of a text, with the text that it covers.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TextSpan {
    /// The offset of the first character, in Unicode code points.
    pub start: usize,
    /// The offset after the last character, in Unicode code points.
    pub end: usize,
    /// The text from `start` to `end`.
    pub text: String,
}

impl TextSpan {
    /// Returns the offsets as a range.
    pub fn char_span(&self) -> Range<usize> {
        self.start..self.end
    }
}

/// An entity that a text mentions.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExtractedEntity {
    /// The entity id that the input gave with the mentions, if it gave one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The canonical name: the most complete of the entity's frequent names in the text.
    pub name: String,
    /// The entity type.
    #[serde(rename = "type")]
    pub entity_type: String,
    /// The mentions, in text order. There is at least one.
    pub mentions: Vec<TextSpan>,
}

/// A fact `relation(head, tail)`, with its provenance.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ExtractedFact {
    /// The index of the head entity in [`Extraction::entities`].
    pub head: usize,
    /// The relation's name.
    pub relation: String,
    /// The index of the tail entity in [`Extraction::entities`].
    pub tail: usize,
    /// The probability that the fact holds. It is calibrated if the model has a refiner, and
    /// otherwise only ranks the facts.
    pub probability: f32,
    /// Whether the network predicted the fact, or a later component added it.
    pub origin: Origin,
    /// The mention of the head that best supports the fact.
    pub head_mention: TextSpan,
    /// The mention of the tail that best supports the fact.
    pub tail_mention: TextSpan,
    /// The sentence that contains both mentions, or else the sentence of each, in text order. A
    /// very long sentence is reduced to the context of each mention.
    pub sentences: Vec<TextSpan>,
    /// The reasons that an inferred fact was added, in descending order of weight.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reasons: Vec<FactReason>,
}

impl ExtractedFact {
    /// Returns the proof of the first of [`reasons`](Self::reasons) that has one.
    pub fn proof(&self) -> Option<&ProofStep> {
        self.reasons.iter().find_map(|reason| reason.proof.as_ref())
    }

    /// Formats the reasons and their proofs as lines of text. The result is empty for a fact that
    /// the network predicted.
    pub fn format_explanation(&self) -> String {
        let mut lines = Vec::new();
        for reason in &self.reasons {
            lines.push(match reason.log_odds {
                Some(log_odds) => format!("{} ({log_odds:+.1})", reason.text),
                None => reason.text.clone(),
            });
            if let Some(proof) = &reason.proof {
                lines.push(format!("  {proof}").replace('\n', "\n  "));
            }
        }
        lines.join("\n")
    }

    /// Returns the supporting sentences on one line, separated by an ellipsis.
    pub fn support(&self) -> String {
        let sentences = self.sentences.iter();
        Vec::from_iter(sentences.map(|sentence| collapse_whitespace(&sentence.text))).join(" … ")
    }
}

/// The component that caused a fact to be accepted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Origin {
    /// The network predicted the fact from the text. Output formats write this as `read`.
    #[serde(rename = "read")]
    Predicted,
    /// The network did not predict the fact, and rules or other evidence added it.
    #[serde(rename = "inferred")]
    Inferred,
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Self::Predicted => "read",
            Self::Inferred => "inferred",
        })
    }
}

/// One reason that an inferred fact was added.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FactReason {
    /// The description of the reason.
    pub text: String,
    /// The reason's contribution to the fact's log-odds, or `None` if a hard rule forced the fact.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_odds: Option<f32>,
    /// The most probable proof, if the reason is that rules derive the fact.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proof: Option<ProofStep>,
}

/// One atom of a proof, with its derivation. [`Display`](fmt::Display) formats it as a tree.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProofStep {
    /// The atom, in ProbLog's syntax.
    pub atom: String,
    /// The weight of the rule, or the probability of the atom if it is a premise.
    pub weight: f64,
    /// The rule that derives the atom, in ProbLog's syntax, or `None` if the atom is a premise.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    /// The atom's index in [`Extraction::facts`], if it is an accepted fact.
    #[serde(rename = "fact", default, skip_serializing_if = "Option::is_none")]
    pub fact_index: Option<usize>,
    /// One step for each atom in the body of the rule.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub premises: Vec<ProofStep>,
}

impl fmt::Display for ProofStep {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.rule {
            Some(rule) => write!(formatter, "{}  by  {rule}", self.atom)?,
            None => write!(formatter, "{}  {:.1}%", self.atom, 100.0 * self.weight)?,
        }
        for (index, premise) in self.premises.iter().enumerate() {
            let is_last = index + 1 == self.premises.len();
            let connector = if is_last { "└─ " } else { "├─ " };
            let line_break = if is_last { "\n   " } else { "\n│  " };
            let subtree = premise.to_string().replace('\n', line_break);
            write!(formatter, "\n{connector}{subtree}")?;
        }
        Ok(())
    }
}

impl Extraction {
    /// Returns the head entity and the tail entity of `fact`.
    ///
    /// # Panics
    ///
    /// Panics if `fact` has an entity index that is out of range for this extraction.
    pub fn ends(&self, fact: &ExtractedFact) -> [&ExtractedEntity; 2] {
        [&self.entities[fact.head], &self.entities[fact.tail]]
    }

    /// Returns every span of the entities and of the facts.
    fn iter_spans(&self) -> impl Iterator<Item = &TextSpan> {
        let mention_spans = self.entities.iter().flat_map(|entity| &entity.mentions);
        let fact_spans = self.facts.iter().flat_map(|fact| {
            [&fact.head_mention, &fact.tail_mention]
                .into_iter()
                .chain(&fact.sentences)
        });
        mention_spans.chain(fact_spans)
    }

    /// Checks that each span's text is the text at its offsets. This detects the offsets of other
    /// tools, which may count bytes or UTF-16 units. [`Self::validate_indices`] must have passed.
    pub(crate) fn validate_span_texts(&self) -> Result<(), String> {
        let char_starts = compute_char_starts(&self.text);
        for TextSpan { start, end, text } in self.iter_spans() {
            let actual = &self.text[char_starts[*start]..char_starts[*end]];
            if actual != text {
                return Err(format!(
                    "characters {start} to {end} are {actual:?}, not {text:?}"
                ));
            }
        }
        Ok(())
    }

    /// Checks that every index and offset is in range, and that every entity has a mention.
    pub(crate) fn validate_indices(&self) -> Result<(), String> {
        let char_count = self.text.chars().count();
        for span in self.iter_spans() {
            if span.start > span.end || span.end > char_count {
                return Err(format!(
                    "the offsets {:?} are out of range for a text of {char_count} characters",
                    span.char_span()
                ));
            }
        }
        for entity in &self.entities {
            if entity.mentions.is_empty() {
                return Err(format!("the entity {:?} has no mention", entity.name));
            }
        }
        let entity_count = self.entities.len();
        for fact in &self.facts {
            let entity_index = fact.head.max(fact.tail);
            if entity_index >= entity_count {
                return Err(format!(
                    "a fact refers to entity {entity_index} of {entity_count}"
                ));
            }
        }
        let fact_count = self.facts.len();
        let reasons = self.facts.iter().flat_map(|fact| &fact.reasons);
        let mut pending_steps = Vec::from_iter(reasons.filter_map(|reason| reason.proof.as_ref()));
        while let Some(step) = pending_steps.pop() {
            if let Some(fact_index) = step.fact_index
                && fact_index >= fact_count
            {
                return Err(format!(
                    "a proof refers to fact {fact_index} of {fact_count}"
                ));
            }
            pending_steps.extend(&step.premises);
        }
        Ok(())
    }
}
