//! A fitted refiner, and its application to one document.

use docrule_data::{Document, Prediction};
use docrule_rules::Rule;

use crate::{
    candidates::CandidateSet,
    decision::select_facts,
    error::Error,
    explanation::{Change, Explainer},
    input::InputSchema,
    limits::check_entity_limit,
    predictions::PredictionsByTitle,
    stacking::StackedClassifier,
    statistics::TrainingStatistics,
    validation::validate_document_predictions,
};

/// A post-processor that is fitted to one model's predictions. It is `Send` and `Sync`.
#[derive(Debug, Clone)]
pub struct Refiner {
    /// `None` for the identity refiner.
    pub(crate) parameters: Option<RefinerParameters>,
}

#[derive(Debug, Clone)]
pub(crate) struct RefinerParameters {
    pub input_schema: InputSchema,
    pub statistics: TrainingStatistics,
    pub classifier: StackedClassifier,
}

/// The result of refining one document.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct RefinedDocument {
    /// The accepted facts, each with its probability as its score. The
    /// [identity refiner](Refiner::is_identity) returns its input unchanged, including candidates.
    pub predictions: Vec<Prediction>,
    /// The number of accepted facts that the model had not accepted.
    pub added_count: usize,
    /// The number of rejected facts that the model had accepted.
    pub removed_count: usize,
    /// The number of accepted predictions that are copied unchanged: self-loops, and those with a
    /// relation or an entity type that the training documents lack.
    pub passthrough_count: usize,
    /// The explanation of each addition and removal. Only [`Refiner::explain`] fills it.
    pub changes: Vec<Change>,
}

/// Whether refinement also explains its changes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Explanations {
    Include,
    Omit,
}

impl Refiner {
    /// Returns whether this refiner leaves predictions unchanged, because cross-validation showed
    /// no gain in F1.
    pub fn is_identity(&self) -> bool {
        self.parameters.is_none()
    }

    /// Returns the score down to which the model must output candidates, or `None` if the refiner
    /// uses only accepted predictions.
    pub fn min_candidate_score(&self) -> Option<f32> {
        let input_schema = self.parameters.as_ref()?.input_schema;
        Some(input_schema.candidate_statistics?.min_score)
    }

    /// Returns the rules that the output always satisfies.
    pub fn constraints(&self) -> &[Rule] {
        match &self.parameters {
            Some(parameters) => parameters.statistics.rule_index.constraints(),
            None => &[],
        }
    }

    /// Checks the properties of `predictions` that cannot be seen in a single document.
    ///
    /// # Errors
    ///
    /// Returns [`Error::UnknownRelations`] if they seem to be from another dataset, and
    /// [`Error::MissingCandidates`] if they lack the candidates that the refiner was fitted with.
    pub fn validate_predictions(&self, predictions: &PredictionsByTitle) -> Result<(), Error> {
        let Some(parameters) = &self.parameters else {
            return Ok(());
        };
        predictions.validate_relations(&parameters.statistics.relations)?;
        parameters.input_schema.validate_candidates(predictions)
    }

    /// Checks the number of entities of `document`, as [`apply`](Self::apply) does.
    ///
    /// # Errors
    ///
    /// Returns [`Error::DocumentTooLarge`] if it has too many. The identity refiner has no limit.
    pub fn validate_document_size(&self, document: &Document) -> Result<(), Error> {
        if self.is_identity() {
            return Ok(());
        }
        check_entity_limit(document)
    }

    /// Decides the facts of `document`, given all of the model's `predictions` for it. The
    /// document's labels are not read.
    ///
    /// # Errors
    ///
    /// Returns [`Error::InvalidPrediction`] for a prediction with another title, an entity index
    /// that is out of range, or a score that is invalid or required but missing. Returns
    /// [`Error::DocumentTooLarge`], and never unrefined predictions, if the document exceeds a
    /// limit.
    pub fn apply(
        &self,
        document: &Document,
        predictions: &[Prediction],
    ) -> Result<RefinedDocument, Error> {
        self.refine_document(document, predictions, Explanations::Omit)
    }

    /// Returns the result of [`apply`](Self::apply), with [`RefinedDocument::changes`] filled.
    ///
    /// # Errors
    ///
    /// Returns the errors of [`apply`](Self::apply), and [`Error::Proof`] if building a proof
    /// fails.
    pub fn explain(
        &self,
        document: &Document,
        predictions: &[Prediction],
    ) -> Result<RefinedDocument, Error> {
        self.refine_document(document, predictions, Explanations::Include)
    }

    fn refine_document(
        &self,
        document: &Document,
        predictions: &[Prediction],
        explanations: Explanations,
    ) -> Result<RefinedDocument, Error> {
        let Some(parameters) = &self.parameters else {
            validate_document_predictions(document, predictions)?;
            return Ok(RefinedDocument {
                predictions: predictions.to_vec(),
                ..RefinedDocument::default()
            });
        };
        let candidates = CandidateSet::new(
            &parameters.statistics,
            parameters.input_schema,
            document,
            predictions,
        )?;
        refine_candidates(&candidates, &parameters.classifier, explanations)
    }
}

/// Classifies `candidates` and decides them jointly. The predictions are ordered by head, tail and
/// relation id, and followed by the passthrough predictions.
pub(crate) fn refine_candidates(
    candidates: &CandidateSet,
    classifier: &StackedClassifier,
    explanations: Explanations,
) -> Result<RefinedDocument, Error> {
    let output = classifier.predict(candidates);
    let decision = select_facts(candidates, &output.probabilities, classifier.threshold)?;
    let explainer = Explainer {
        candidates,
        classifier,
        output: &output,
        decision: &decision,
    };
    let mut sorted_candidates = Vec::from_iter(0..candidates.facts.len());
    sorted_candidates.sort_unstable_by_key(|&candidate| {
        let [head, relation, tail] = candidates.facts[candidate];
        [head, tail, relation]
    });

    let mut refined = RefinedDocument {
        passthrough_count: candidates.passthrough_predictions.len(),
        ..RefinedDocument::default()
    };
    for candidate in sorted_candidates {
        let model_prediction = candidates.model_predictions[candidate];
        let was_accepted = model_prediction.is_some_and(|prediction| prediction.accepted);
        let is_accepted = decision.is_accepted[candidate];
        if is_accepted {
            let fact = candidates.facts[candidate];
            refined.predictions.push(Prediction {
                evidence: model_prediction.and_then(|prediction| prediction.evidence.clone()),
                ..candidates.create_prediction(fact, output.probabilities[candidate])
            });
        }
        refined.added_count += usize::from(is_accepted && !was_accepted);
        refined.removed_count += usize::from(was_accepted && !is_accepted);
        if is_accepted != was_accepted && explanations == Explanations::Include {
            refined.changes.push(explainer.explain_change(candidate)?);
        }
    }
    let passthrough_predictions = candidates.passthrough_predictions.iter().copied();
    refined.predictions.extend(passthrough_predictions.cloned());
    Ok(refined)
}
