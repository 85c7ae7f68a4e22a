//! Builds the view of a corpus document, in which predictions are joined with gold labels.

use std::{collections::BTreeMap, ops::Range};

use docrule_data::{Document, Prediction, ProofStep, UndirectedRelations, Words};

use super::{
    predictions::{Action, ChangeRecord, PredictionMismatch, ReportedPredictions},
    view::{CharSpan, DocumentView, EntityView, FactStatus, FactView, ReasonView},
};

/// The words that detokenization attaches to the preceding word.
const WORDS_WITHOUT_LEADING_SPACE: [&str; 14] = [
    ".", ",", ";", ":", "!", "?", ")", "%", "”", "-", "'s", "’s", "n't", "n’t",
];
/// The words that detokenization attaches to the following word.
const WORDS_WITHOUT_TRAILING_SPACE: [&str; 3] = ["(", "“", "-"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct FactKey<'a> {
    head: usize,
    relation: &'a str,
    tail: usize,
}

/// The records that the inputs have for one fact. Only accepted predictions count.
#[derive(Default)]
struct FactRecords<'a> {
    final_prediction: Option<&'a Prediction>,
    raw_prediction: Option<&'a Prediction>,
    change: Option<&'a ChangeRecord>,
    /// The evidence sentences of the gold label, or `None` if the fact is not a gold label.
    gold_evidence: Option<&'a [usize]>,
}

type FactTable<'a> = BTreeMap<FactKey<'a>, FactRecords<'a>>;

/// The words of a document, joined into running text.
struct DetokenizedText {
    text: String,
    word_spans: Vec<CharSpan>,
}

/// The state that is shared by the views of all facts of one document.
struct FactViewBuilder<'a> {
    document: &'a Document,
    predictions: Option<&'a ReportedPredictions>,
    facts: &'a FactTable<'a>,
    entities: &'a [EntityView],
    /// The span of each sentence, or `None` for an empty one.
    sentence_spans: Vec<Option<CharSpan>>,
}

pub(super) fn build_document_view(
    document: &Document,
    predictions: Option<&ReportedPredictions>,
) -> Result<DocumentView, PredictionMismatch> {
    let mut facts = collect_facts(document, predictions);
    validate_facts(document, &facts)?;
    let gold_relations = document.facts().iter().map(|label| label.relation.as_str());
    merge_reverse_facts(
        &mut facts,
        UndirectedRelations::from_gold_relations(gold_relations),
    );

    let detokenized = DetokenizedText::new(&document.words);
    let entities = Vec::from_iter(document.entities.iter().map(|entity| {
        let word_spans = entity.mentions.iter().map(|mention| &mention.word_span);
        EntityView {
            name: entity.name().to_owned(),
            entity_type: entity.entity_type().to_owned(),
            mentions: word_spans
                .map(|span| detokenized.to_char_span(span))
                .collect(),
        }
    }));
    let sentence_spans = document
        .split_sentences()
        .iter()
        .map(|span| (!span.is_empty()).then(|| detokenized.to_char_span(span)))
        .collect();
    let builder = FactViewBuilder {
        document,
        predictions,
        facts: &facts,
        entities: &entities,
        sentence_spans,
    };
    let fact_views = facts
        .iter()
        .map(|(&key, records)| builder.build_fact_view(key, records))
        .collect();
    Ok(DocumentView {
        title: document.title.clone(),
        text: detokenized.text,
        entities,
        facts: fact_views,
    })
}

/// Joins the labels of `document` with the predictions and changes, by fact.
fn collect_facts<'a>(
    document: &'a Document,
    predictions: Option<&'a ReportedPredictions>,
) -> FactTable<'a> {
    let mut facts = FactTable::new();
    for label in document.facts() {
        let key = FactKey::new(label.head, &label.relation, label.tail);
        facts.entry(key).or_default().gold_evidence = Some(&label.evidence);
    }
    let Some(predictions) = predictions else {
        return facts;
    };
    let is_accepted = |prediction: &&Prediction| prediction.accepted;
    for prediction in predictions.final_predictions.iter().filter(is_accepted) {
        let key = FactKey::new(prediction.head, &prediction.relation, prediction.tail);
        facts.entry(key).or_default().final_prediction = Some(prediction);
    }
    for prediction in predictions
        .raw_predictions
        .iter()
        .flatten()
        .filter(is_accepted)
    {
        let key = FactKey::new(prediction.head, &prediction.relation, prediction.tail);
        facts.entry(key).or_default().raw_prediction = Some(prediction);
    }
    for change in &predictions.changes {
        let key = FactKey::new(change.head, &change.relation, change.tail);
        facts.entry(key).or_default().change = Some(change);
    }
    facts
}

fn validate_facts(document: &Document, facts: &FactTable) -> Result<(), PredictionMismatch> {
    for (key, records) in facts {
        let reason = if key.head.max(key.tail) >= document.entities.len() {
            "names an entity that the document lacks"
        } else if let Some(change) = records.change
            && (change.action == Action::Added) != records.final_prediction.is_some()
        {
            "has a change that contradicts the predictions; are they of the same run?"
        } else {
            continue;
        };
        return Err(PredictionMismatch {
            title: document.title.clone(),
            fact_text: format!("{}({}, {})", key.relation, key.head, key.tail),
            reason,
        });
    }
    Ok(())
}

/// Keeps one direction of each fact of `undirected_relations` that `facts` has in both directions.
///
/// It prefers the direction with a final prediction, then with a raw prediction, then with a
/// change. Of the other direction, only the gold evidence is kept, and only if the retained
/// direction has none.
fn merge_reverse_facts(facts: &mut FactTable, undirected_relations: UndirectedRelations) {
    let keys = facts.keys().copied();
    for key in Vec::from_iter(keys.filter(|key| undirected_relations.contains(key.relation))) {
        let reverse_key = FactKey::new(key.tail, key.relation, key.head);
        if key.head >= key.tail || !facts.contains_key(&reverse_key) {
            continue;
        }
        let mut keys = [key, reverse_key];
        keys.sort_by_key(|key| {
            [
                facts[key].final_prediction.is_none(),
                facts[key].raw_prediction.is_none(),
                facts[key].change.is_none(),
            ]
        });
        let [retained_key, removed_key] = keys;
        let removed_evidence = facts
            .remove(&removed_key)
            .and_then(|records| records.gold_evidence);
        if let Some(retained) = facts.get_mut(&retained_key) {
            retained.gold_evidence = retained.gold_evidence.or(removed_evidence);
        }
    }
}

impl<'a> FactKey<'a> {
    fn new(head: usize, relation: &'a str, tail: usize) -> Self {
        Self {
            head,
            relation,
            tail,
        }
    }
}

impl FactViewBuilder<'_> {
    fn build_fact_view(&self, key: FactKey, records: &FactRecords) -> FactView {
        let cited_spans = self.list_cited_sentences(records);
        let is_evidence_cited = !cited_spans.is_empty();
        let evidence = if is_evidence_cited {
            cited_spans
        } else {
            self.find_nearest_mention_sentences(key)
        };
        let find_fact = |_: &ProofStep, parts: &[String]| self.find_fact_by_names(parts);
        let reasons = records
            .change
            .iter()
            .flat_map(|change| &change.reasons)
            .map(|reason| ReasonView::new(&reason.to_fact_reason(), &find_fact));
        let is_evaluated = self.predictions.is_some() && self.document.labels.is_some();
        let final_score = records
            .final_prediction
            .and_then(|prediction| prediction.score);
        let raw_score = records
            .raw_prediction
            .and_then(|prediction| prediction.score);
        FactView {
            head: key.head,
            relation: key.relation.to_owned(),
            tail: key.tail,
            status: self.classify_fact(records),
            is_gold: is_evaluated.then_some(records.gold_evidence.is_some()),
            probability: records
                .change
                .map(|change| change.probability)
                .or(final_score),
            model_score: records
                .change
                .and_then(|change| change.model_score)
                .or(raw_score),
            evidence,
            is_evidence_cited,
            reasons: reasons.collect(),
        }
    }

    fn classify_fact(&self, records: &FactRecords) -> FactStatus {
        let Some(predictions) = self.predictions else {
            return FactStatus::Labelled;
        };
        let is_accepted = records.final_prediction.is_some();
        let was_accepted_by_model = match records.change {
            Some(change) => change.action == Action::Removed,
            None if predictions.raw_predictions.is_some() => records.raw_prediction.is_some(),
            None => is_accepted,
        };
        match (was_accepted_by_model, is_accepted) {
            (true, true) => FactStatus::Predicted,
            (false, true) => FactStatus::Inferred,
            (true, false) => FactStatus::Removed,
            (false, false) => FactStatus::Missed,
        }
    }

    /// Returns the evidence sentences of a fact's prediction or, if it has no prediction, of its
    /// label.
    fn list_cited_sentences(&self, records: &FactRecords) -> Vec<CharSpan> {
        if !self.document.has_sentences() {
            return Vec::new();
        }
        let sentence_indices = match records.final_prediction.or(records.raw_prediction) {
            Some(prediction) => prediction.evidence.as_deref(),
            None => records.gold_evidence,
        };
        let indices = sentence_indices.into_iter().flatten();
        indices
            .filter_map(|&index| *self.sentence_spans.get(index)?)
            .collect()
    }

    /// Returns the sentences that contain the nearest pair of mentions of a fact's two entities.
    fn find_nearest_mention_sentences(&self, key: FactKey) -> Vec<CharSpan> {
        let iter_starts = |entity: usize| {
            self.entities[entity]
                .mentions
                .iter()
                .map(|&[start, _]| start)
        };
        let nearest_starts = iter_starts(key.head)
            .flat_map(|head_start| {
                iter_starts(key.tail).map(move |tail_start| [head_start, tail_start])
            })
            .min_by_key(|&[head_start, tail_start]| head_start.abs_diff(tail_start));
        let contains_mention = |&[start, end]: &CharSpan| {
            let mut offsets = nearest_starts.iter().flatten();
            offsets.any(|offset| (start..end).contains(offset))
        };
        let sentences = self.sentence_spans.iter().flatten().copied();
        sentences.filter(contains_mention).collect()
    }

    /// Returns the index of the first fact whose head name, relation and tail name are `parts`.
    fn find_fact_by_names(&self, parts: &[String]) -> Option<usize> {
        let get_name = |entity: usize| self.entities[entity].name.as_str();
        self.facts
            .keys()
            .position(|key| parts == [get_name(key.head), key.relation, get_name(key.tail)])
    }
}

impl DetokenizedText {
    fn new(words: &Words) -> Self {
        let mut text = String::new();
        let mut word_spans = Vec::new();
        let mut char_count = 0;
        let mut allows_space = false;
        for word in words.iter() {
            if allows_space && !WORDS_WITHOUT_LEADING_SPACE.contains(&word) {
                text.push(' ');
                char_count += 1;
            }
            let start = char_count;
            text.push_str(word);
            char_count += word.chars().count();
            word_spans.push([start, char_count]);
            allows_space = !WORDS_WITHOUT_TRAILING_SPACE.contains(&word) && !word.ends_with('\n');
        }
        Self { text, word_spans }
    }

    /// Converts a non-empty range of word indices to character offsets in `text`.
    fn to_char_span(&self, word_span: &Range<usize>) -> CharSpan {
        let [start, _] = self.word_spans[word_span.start];
        let [_, end] = self.word_spans[word_span.end - 1];
        [start, end]
    }
}
