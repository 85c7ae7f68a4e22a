//! The view model of one document, which the page's script reads as JSON.

use std::path::{Path, PathBuf};

use docrule_data::{ExtractedFact, Extraction, FactReason, Origin, ProofStep, TextSpan};
use docrule_rules::{Rule, problog};
use serde::Serialize;

/// The start and the exclusive end of a span of [`DocumentView::text`], in Unicode code points.
pub(super) type CharSpan = [usize; 2];

/// Returns the index among a document's facts of a proof step, given with its
/// [`ProofStepView::parts`].
pub(super) type FactLookup<'a> = &'a dyn Fn(&ProofStep, &[String]) -> Option<usize>;

#[derive(Debug, Clone, Serialize)]
pub(super) struct DocumentView {
    pub title: String,
    pub text: String,
    pub entities: Vec<EntityView>,
    pub facts: Vec<FactView>,
}

#[derive(Debug, Clone, Serialize)]
pub(super) struct EntityView {
    pub name: String,
    #[serde(rename = "kind")]
    pub entity_type: String,
    pub mentions: Vec<CharSpan>,
}

#[derive(Debug, Clone, Serialize)]
pub(super) struct FactView {
    pub head: usize,
    pub relation: String,
    pub tail: usize,
    pub status: FactStatus,
    /// Whether the fact is a gold label, or `None` unless there are both labels and predictions.
    #[serde(rename = "gold")]
    pub is_gold: Option<bool>,
    pub probability: Option<f32>,
    /// The score before refinement.
    #[serde(rename = "before")]
    pub model_score: Option<f32>,
    /// The sentences that are highlighted for this fact.
    pub evidence: Vec<CharSpan>,
    /// Whether a prediction or a label cites `evidence`. If not, those are the sentences of the two
    /// entities' nearest mentions.
    #[serde(rename = "cited")]
    pub is_evidence_cited: bool,
    pub reasons: Vec<ReasonView>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum FactStatus {
    /// The model accepted the fact, and refinement kept it.
    #[serde(rename = "read")]
    Predicted,
    /// The model did not accept the fact, and refinement added it.
    Inferred,
    /// The model accepted the fact, and refinement removed it.
    Removed,
    /// The fact is a gold label that was never predicted.
    Missed,
    /// The fact is a gold label of a document that is shown without predictions.
    Labelled,
}

#[derive(Debug, Clone, Serialize)]
pub(super) struct ReasonView {
    text: String,
    log_odds: Option<f32>,
    proof: Option<ProofStepView>,
}

#[derive(Debug, Clone, Serialize)]
struct ProofStepView {
    /// The head name, the relation and the tail name of a binary atom, or the text of any other.
    parts: Vec<String>,
    weight: f64,
    rule: Option<String>,
    #[serde(rename = "fact")]
    fact_index: Option<usize>,
    premises: Vec<ProofStepView>,
}

impl ReasonView {
    pub fn new(reason: &FactReason, find_fact: FactLookup) -> Self {
        let root = reason.proof.as_ref();
        Self {
            text: reason.text.clone(),
            log_odds: reason.log_odds,
            proof: root.map(|root| ProofStepView::new(root, find_fact)),
        }
    }
}

impl ProofStepView {
    fn new(step: &ProofStep, find_fact: FactLookup) -> Self {
        let parts = split_binary_atom(&step.atom).unwrap_or_else(|| vec![step.atom.clone()]);
        let format_rule =
            |text: &String| format_as_chain_rule(text).unwrap_or_else(|| text.clone());
        let premises = step.premises.iter();
        Self {
            fact_index: find_fact(step, &parts),
            parts,
            weight: step.weight,
            rule: step.rule.as_ref().map(format_rule),
            premises: premises
                .map(|premise| Self::new(premise, find_fact))
                .collect(),
        }
    }
}

impl From<Extraction> for DocumentView {
    fn from(extraction: Extraction) -> Self {
        let entities = extraction.entities.into_iter().map(|entity| EntityView {
            name: entity.name,
            entity_type: entity.entity_type,
            mentions: to_char_spans(&entity.mentions),
        });
        Self {
            title: extraction.id,
            text: extraction.text,
            entities: entities.collect(),
            facts: extraction.facts.into_iter().map(FactView::from).collect(),
        }
    }
}

impl From<ExtractedFact> for FactView {
    fn from(fact: ExtractedFact) -> Self {
        let convert_reason = |reason| ReasonView::new(reason, &|step, _| step.fact_index);
        Self {
            head: fact.head,
            relation: fact.relation,
            tail: fact.tail,
            status: match fact.origin {
                Origin::Predicted => FactStatus::Predicted,
                Origin::Inferred => FactStatus::Inferred,
            },
            is_gold: None,
            probability: Some(fact.probability),
            model_score: None,
            evidence: to_char_spans(&fact.sentences),
            // An extracted fact has the sentences of its nearest mentions, which need not state it.
            is_evidence_cited: false,
            reasons: fact.reasons.iter().map(convert_reason).collect(),
        }
    }
}

/// Removes the common directory from the titles that are absolute paths. Reports are shared, and
/// that directory only reveals the layout of the author's machine.
pub(super) fn strip_common_directory(views: &mut [DocumentView]) {
    let directories: Vec<&Path> = views
        .iter()
        .map(|view| Path::new(&view.title))
        .filter(|path| path.is_absolute())
        .filter_map(Path::parent)
        .collect();
    let is_common = |ancestor: &&Path| directories.iter().all(|path| path.starts_with(ancestor));
    let common_directory = directories
        .first()
        .and_then(|directory| directory.ancestors().find(is_common));
    let Some(common_directory) = common_directory.map(PathBuf::from) else {
        return;
    };
    for view in views {
        if let Ok(relative_path) = Path::new(&view.title).strip_prefix(&common_directory) {
            view.title = relative_path.to_string_lossy().into_owned();
        }
    }
}

fn to_char_spans(spans: &[TextSpan]) -> Vec<CharSpan> {
    spans.iter().map(|span| [span.start, span.end]).collect()
}

/// Parses a ProbLog atom with two arguments into its head name, relation and tail name.
fn split_binary_atom(text: &str) -> Option<Vec<String>> {
    let atom = problog::parse(&format!("{text}."))
        .ok()?
        .clauses
        .pop()?
        .head;
    let [head, tail] = &atom.arguments[..] else {
        return None;
    };
    let parts = [head.name(), &atom.name, tail.name()];
    Some(parts.map(String::from).into())
}

/// Reformats a ProbLog clause as a chain rule, which is more readable because it omits the
/// inequalities between its variables. Returns `None` if the clause is not such a rule.
fn format_as_chain_rule(text: &str) -> Option<String> {
    let clause = problog::parse(text).ok()?.clauses.pop()?;
    Some(Rule::from_clause(&clause).ok()?.to_string())
}
