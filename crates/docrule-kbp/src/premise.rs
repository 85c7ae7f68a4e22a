//! The input facts of inference, and the provenance that a conclusion inherits from them.

use crate::provenance::{MAX_SPANS_PER_COLUMN, Provenance};

/// The fact `relation(subject, object)`, from a document or from background knowledge.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Premise {
    pub subject: String,
    pub relation: String,
    pub object: String,
    pub confidence: f64,
    /// The source in a document, or `None` for background knowledge.
    pub provenance: Option<Provenance>,
}

impl Premise {
    /// Creates a premise without provenance.
    pub fn new(subject: &str, relation: &str, object: &str, confidence: f64) -> Self {
        Self {
            subject: subject.to_owned(),
            relation: relation.to_owned(),
            object: object.to_owned(),
            confidence,
            provenance: None,
        }
    }

    pub fn with_provenance(mut self, provenance: Provenance) -> Self {
        self.provenance = Some(provenance);
        self
    }
}

/// The support for a conclusion in one document.
pub(crate) struct Citation<'a> {
    /// The document's spelling of the filler, if a premise from the document mentions it.
    pub filler_spelling: Option<&'a str>,
    pub provenance: Provenance,
}

/// The subject or the object of a premise, with its offsets in the premise's document.
struct Mention<'a> {
    name: &'a str,
    offsets: &'a str,
}

/// Builds the citation for a conclusion from the `premises` of its proof. `is_entity` and
/// `is_filler` recognize the conclusion's arguments by name. Returns `None` if no premise comes
/// from a document.
///
/// A fill can cite only one document. The first choice is one that mentions the filler, and among
/// those, one that mentions the entity too.
pub(crate) fn build_citation<'a>(
    premises: &[&'a Premise],
    is_entity: impl Fn(&str) -> bool,
    is_filler: impl Fn(&str) -> bool,
) -> Option<Citation<'a>> {
    let provenances = premises
        .iter()
        .filter_map(|premise| premise.provenance.as_ref());
    // `max_by_key` returns the last maximum, so reversing prefers the earliest document.
    let document_id = provenances
        .clone()
        .map(|provenance| &provenance.document_id)
        .rev()
        .max_by_key(|document_id| {
            let mentions = collect_mentions(premises, document_id);
            let mentions_filler = mentions.iter().any(|mention| is_filler(mention.name));
            let mentions_entity = mentions.iter().any(|mention| is_entity(mention.name));
            (mentions_filler, mentions_entity)
        })?;
    let mentions = collect_mentions(premises, document_id);
    let entity_mention = mentions.iter().find(|mention| is_entity(mention.name));
    let filler_mention = mentions.iter().find(|mention| is_filler(mention.name));
    // If background knowledge derives Peru from Lima, the filler's offsets are those of Lima. The
    // task treats a normalized date in the same way.
    let filler_source =
        filler_mention.or_else(|| mentions.iter().rfind(|mention| !is_entity(mention.name)));

    let mut justification_spans = Vec::new();
    for provenance in provenances.filter(|provenance| provenance.document_id == *document_id) {
        for span in provenance.justification_offsets.split(',') {
            if !span.is_empty()
                && justification_spans.len() < MAX_SPANS_PER_COLUMN
                && !justification_spans.contains(&span)
            {
                justification_spans.push(span);
            }
        }
    }
    Some(Citation {
        filler_spelling: filler_mention.map(|mention| mention.name),
        provenance: Provenance {
            document_id: document_id.clone(),
            filler_offsets: filler_source
                .map_or("", |mention| mention.offsets)
                .to_owned(),
            entity_offsets: entity_mention
                .map_or("", |mention| mention.offsets)
                .to_owned(),
            justification_offsets: justification_spans.join(","),
        },
    })
}

/// Returns the subject and the object of each of `premises` that comes from `document_id`.
fn collect_mentions<'a>(premises: &[&'a Premise], document_id: &str) -> Vec<Mention<'a>> {
    let mut mentions = Vec::new();
    for &premise in premises {
        if let Some(provenance) = &premise.provenance
            && provenance.document_id == document_id
        {
            mentions.push(Mention {
                name: &premise.subject,
                offsets: &provenance.entity_offsets,
            });
            mentions.push(Mention {
                name: &premise.object,
                offsets: &provenance.filler_offsets,
            });
        }
    }
    mentions
}
