//! The candidate facts of one document, with their base features.
//!
//! The classifier runs in two *rounds*, of which the second reads the probabilities of the first.
//! The *base features* do not depend on those probabilities, so they are computed once. A
//! *grounding* is an instance of a rule whose premises are candidates, and its *strength* is the
//! rule's weight times the probability of its premises.

use docrule_data::{Document, Prediction};
use docrule_rules::DirectedRelation;
use rustc_hash::FxHashMap;

use crate::{
    error::Error,
    fact::FactIds,
    features::{
        Feature::{self, *},
        FeatureVector,
    },
    input::InputSchema,
    knowledge_base::DocumentKnowledge,
    lexical::{LexicalDocument, LexicalPrediction},
    limits::{
        ChainCounter, MAX_CANDIDATES, MIN_EVIDENCE_PROBABILITY, check_limit, retain_selected,
        retain_strongest, select_strongest,
    },
    rule_index::{CompiledRule, Grounding, MinBodyProbability, RuleKind, RuleScope},
    statistics::TrainingStatistics,
    validation::validate_document_predictions,
};

/// The lexical probability from which a fact becomes a candidate.
const MIN_LEXICAL_PROBABILITY: f32 = 0.05;
/// The strength below which a derived fact is subject to [`MAX_DEGREE_FOR_WEAK_FACTS`].
const WEAK_STRENGTH: f32 = 0.2;
/// The number of candidates of an entity from which it gets no more weakly derived ones. Weak rules
/// would otherwise connect nearly every pair.
const MAX_DEGREE_FOR_WEAK_FACTS: usize = 500;
/// The rules that each step of forward chaining applies.
const CHAINING_STEPS: [RuleScope; 3] = [
    RuleScope::All,
    RuleScope::Constraints,
    RuleScope::Constraints,
];

/// The facts that the refiner considers for one document. A *candidate* is an index into `facts`.
pub(crate) struct CandidateSet<'a> {
    pub statistics: &'a TrainingStatistics,
    pub document: &'a Document,
    pub lexical_document: LexicalDocument<'a>,
    pub knowledge: DocumentKnowledge,
    pub facts: Vec<FactIds>,
    candidates_by_fact: FxHashMap<FactIds, u32>,
    /// The model's prediction for each candidate, if it made one.
    pub model_predictions: Vec<Option<&'a Prediction>>,
    /// The features of each candidate. The relational features are still 0.
    pub base_features: Vec<FeatureVector>,
    /// The accepted predictions that are copied to the output, because they cannot be classified.
    pub passthrough_predictions: Vec<&'a Prediction>,
    has_scores: bool,
}

/// A prediction of the model that becomes a candidate.
struct ModelCandidate<'a> {
    fact: FactIds,
    score: f32,
    prediction: &'a Prediction,
}

/// The conclusion of some rule instances, with the strength of the strongest.
struct DerivedFact {
    fact: FactIds,
    strength: f32,
}

impl<'a> CandidateSet<'a> {
    /// Collects the candidates of `document`, given all of the model's `predictions` for it.
    pub fn new(
        statistics: &'a TrainingStatistics,
        input_schema: InputSchema,
        document: &'a Document,
        predictions: &'a [Prediction],
    ) -> Result<Self, Error> {
        validate_document_predictions(document, predictions)?;
        let lexical_document = LexicalDocument::new(document, &statistics.entity_types)?;
        let knowledge = statistics
            .knowledge_base
            .match_document(&lexical_document.entity_names);
        let mut candidates = Self {
            statistics,
            document,
            lexical_document,
            knowledge,
            facts: Vec::new(),
            candidates_by_fact: FxHashMap::default(),
            model_predictions: Vec::new(),
            base_features: Vec::new(),
            passthrough_predictions: Vec::new(),
            has_scores: input_schema.has_scores,
        };
        candidates.add_model_predictions(input_schema, predictions)?;
        let lexical_predictions = statistics
            .lexical_classifier
            .predict(&candidates.lexical_document, statistics.relations.len());
        candidates.add_known_and_lexical_facts(&lexical_predictions);
        // Forward chaining runs twice, so that the classifier can distinguish what follows from the
        // model's predictions alone from what also needs known facts or lexical predictions.
        candidates.add_rule_closure(ModelClosure, |features| features[ModelScore]);
        candidates.add_rule_closure(FullClosure, |features| {
            features[KnownFactRate]
                .max(features[ModelScore])
                .max(features[LexicalProbability])
        });
        candidates.set_lexical_features(&lexical_predictions);
        for candidate in 0..candidates.facts.len() {
            candidates.set_context_features(candidate);
        }
        Ok(candidates)
    }

    /// Returns the index of `fact` among the candidates.
    pub fn find_candidate(&self, fact: FactIds) -> Option<u32> {
        self.candidates_by_fact.get(&fact).copied()
    }

    /// Returns the input probabilities of the first round. They are the model's scores or, if it
    /// has none, its decisions blended with the lexical probabilities and the known facts.
    pub fn compute_initial_probabilities(&self) -> Vec<f32> {
        let compute_probability = |features: &FeatureVector| {
            if self.has_scores {
                return features[ModelScore];
            }
            let external_probability = features[LexicalProbability].max(features[KnownFactRate]);
            0.7 * features[ModelScore] + 0.3 * external_probability
        };
        self.base_features.iter().map(compute_probability).collect()
    }

    /// Calls `visit` with each grounding whose body reaches [`MIN_EVIDENCE_PROBABILITY`] under the
    /// candidates' `probabilities`, or in a long document with the most probable of them.
    pub fn for_each_probable_grounding(
        &self,
        scope: RuleScope,
        probabilities: &[f32],
        visit: impl FnMut(Grounding, CompiledRule),
    ) {
        let entity_types = &self.lexical_document.entity_types;
        let chain_counter = ChainCounter::new(entity_types.len(), &self.facts, probabilities);
        let min_probability = MinBodyProbability {
            one_atom: MIN_EVIDENCE_PROBABILITY,
            two_atoms: chain_counter.find_evidence_threshold(MIN_EVIDENCE_PROBABILITY),
        };
        self.statistics.rule_index.for_each_grounding(
            scope,
            &self.facts,
            probabilities,
            min_probability,
            entity_types,
            visit,
        );
    }

    /// Converts `fact` to an accepted prediction with `score` and no evidence sentences.
    pub fn create_prediction(&self, fact: FactIds, score: f32) -> Prediction {
        let [head, relation, tail] = fact;
        Prediction {
            title: self.document.title.clone(),
            head: head as usize,
            tail: tail as usize,
            relation: self.statistics.relations.get_name(relation).to_owned(),
            score: Some(score),
            evidence: None,
            accepted: true,
        }
    }

    /// Returns the index of `fact`, after adding it as a candidate if it is new.
    fn intern_fact(&mut self, fact: FactIds) -> usize {
        let candidate = self.candidates_by_fact.entry(fact).or_insert_with(|| {
            self.facts.push(fact);
            self.model_predictions.push(None);
            self.base_features.push(FeatureVector::ZERO);
            self.facts.len() as u32 - 1
        });
        *candidate as usize
    }

    /// Drops the weakest candidates beyond [`MAX_CANDIDATES`], but none that the model accepted.
    fn prune_candidates(&mut self) {
        if self.facts.len() <= MAX_CANDIDATES {
            return;
        }
        let get_pruning_priority = |features: &FeatureVector| {
            let scores = [
                features[ModelScore],
                features[LexicalProbability],
                features[KnownFactRate],
                features[ModelClosure],
                features[FullClosure],
            ];
            2.0 * features[IsAccepted] + scores.into_iter().fold(0.0, f32::max)
        };
        let priorities = Vec::from_iter(self.base_features.iter().map(get_pruning_priority));
        let is_selected = select_strongest(&priorities);
        retain_selected(&mut self.facts, &is_selected);
        retain_selected(&mut self.model_predictions, &is_selected);
        retain_selected(&mut self.base_features, &is_selected);
        self.candidates_by_fact = self.facts.iter().copied().zip(0..).collect();
    }

    fn add_model_predictions(
        &mut self,
        input_schema: InputSchema,
        predictions: &'a [Prediction],
    ) -> Result<(), Error> {
        let mut entries = Vec::new();
        for prediction in predictions {
            let Some(score) = input_schema.get_effective_score(prediction)? else {
                continue;
            };
            let head = prediction.head as u32;
            let tail = prediction.tail as u32;
            if head != tail
                && self.lexical_document.has_seen_types(head, tail)
                && let Some(relation) = self.statistics.relations.get_id(&prediction.relation)
            {
                entries.push(ModelCandidate {
                    fact: [head, relation, tail],
                    score,
                    prediction,
                });
            } else if prediction.accepted {
                self.passthrough_predictions.push(prediction);
            }
        }
        // The result must not depend on the order of the predictions. Among duplicates, the
        // strongest sorts last and overwrites the others.
        entries.sort_by(|first, second| {
            let get_key = |entry: &ModelCandidate| (entry.fact, entry.prediction.accepted);
            let by_fact = get_key(first).cmp(&get_key(second));
            by_fact.then(first.score.total_cmp(&second.score))
        });
        let accepted_entries = entries.iter().filter(|entry| entry.prediction.accepted);
        let accepted_count = accepted_entries.count();
        check_limit(
            self.document,
            "predicted facts",
            accepted_count,
            MAX_CANDIDATES,
        )?;
        retain_strongest(&mut entries, |entry| {
            2.0 * f32::from(entry.prediction.accepted) + entry.score
        });
        for entry in entries {
            let candidate = self.intern_fact(entry.fact);
            self.model_predictions[candidate] = Some(entry.prediction);
            self.base_features[candidate][IsAccepted] = f32::from(entry.prediction.accepted);
            self.base_features[candidate][ModelScore] = entry.score;
        }
        Ok(())
    }

    /// Adds the known facts and the probable ones of `lexical_predictions`, which are sorted by
    /// fact.
    fn add_known_and_lexical_facts(&mut self, lexical_predictions: &[LexicalPrediction]) {
        let known_facts = self.knowledge.stating_counts.keys().copied();
        let lexical_facts = lexical_predictions
            .iter()
            .filter(|prediction| prediction.probability >= MIN_LEXICAL_PROBABILITY)
            .map(|prediction| prediction.fact);
        let mut facts: Vec<FactIds> = known_facts
            .chain(lexical_facts)
            .filter(|&[head, _, tail]| self.lexical_document.has_seen_types(head, tail))
            .collect();
        facts.sort_unstable();
        let get_lexical_probability = |fact: FactIds| {
            lexical_predictions
                .binary_search_by_key(&fact, |prediction| prediction.fact)
                .map_or(0.0, |index| lexical_predictions[index].probability)
        };
        retain_strongest(&mut facts, |&fact| {
            get_lexical_probability(fact).max(self.knowledge.compute_fact_rate(fact))
        });
        for fact in facts {
            let candidate = self.intern_fact(fact);
            self.base_features[candidate][KnownFactRate] = self.knowledge.compute_fact_rate(fact);
            self.base_features[candidate][LexicalProbability] = get_lexical_probability(fact);
        }
        self.prune_candidates();
    }

    /// Adds the facts that [`CHAINING_STEPS`] derive from premises with `get_premise_probability`,
    /// and stores the strength of each one's best derivation in `closure_feature`.
    fn add_rule_closure(
        &mut self,
        closure_feature: Feature,
        get_premise_probability: impl Fn(&FeatureVector) -> f32,
    ) {
        for scope in CHAINING_STEPS {
            let probabilities: Vec<f32> = self
                .base_features
                .iter()
                .map(|features| get_premise_probability(features).max(features[closure_feature]))
                .collect();
            let mut strengths_by_fact = FxHashMap::<FactIds, f32>::default();
            self.for_each_probable_grounding(scope, &probabilities, |grounding, rule| {
                let strength = rule.weight * grounding.body_probability;
                if rule.kind != RuleKind::Reverse && strength >= MIN_EVIDENCE_PROBABILITY {
                    let max_strength = strengths_by_fact.entry(grounding.conclusion).or_default();
                    *max_strength = max_strength.max(strength);
                }
            });
            let derived_facts = strengths_by_fact
                .into_iter()
                .map(|(fact, strength)| DerivedFact { fact, strength });
            for derived in self.limit_derived_facts(derived_facts.collect()) {
                let candidate = self.intern_fact(derived.fact);
                self.base_features[candidate].update_max(closure_feature, derived.strength);
            }
            self.prune_candidates();
        }
    }

    /// Returns the strongest of `derived_facts` that fit within [`MAX_DEGREE_FOR_WEAK_FACTS`] and
    /// [`MAX_CANDIDATES`], sorted by fact.
    fn limit_derived_facts(&self, mut derived_facts: Vec<DerivedFact>) -> Vec<DerivedFact> {
        derived_facts.sort_unstable_by(|first, second| {
            let by_strength = second.strength.total_cmp(&first.strength);
            by_strength.then(first.fact.cmp(&second.fact))
        });
        let mut degrees = vec![0; self.lexical_document.entity_count()];
        for &[head, _, tail] in &self.facts {
            degrees[head as usize] += 1;
            degrees[tail as usize] += 1;
        }
        derived_facts.retain(|derived| {
            if self.candidates_by_fact.contains_key(&derived.fact) {
                return true;
            }
            let [head, _, tail] = derived.fact.map(|id| id as usize);
            let is_admitted = derived.strength >= WEAK_STRENGTH
                || degrees[head].max(degrees[tail]) < MAX_DEGREE_FOR_WEAK_FACTS;
            if is_admitted {
                degrees[head] += 1;
                degrees[tail] += 1;
            }
            is_admitted
        });
        derived_facts.truncate(MAX_CANDIDATES);
        derived_facts.sort_unstable_by_key(|derived| derived.fact);
        derived_facts
    }

    /// Sets each candidate's lexical probability, raw and normalized over the tails of its head.
    fn set_lexical_features(&mut self, lexical_predictions: &[LexicalPrediction]) {
        let groups_by_head_and_relation =
            lexical_predictions.chunk_by(|first, second| first.fact[..2] == second.fact[..2]);
        for group in groups_by_head_and_relation {
            let total: f32 = group.iter().map(|prediction| prediction.probability).sum();
            for prediction in group {
                if let Some(candidate) = self.find_candidate(prediction.fact) {
                    let features = &mut self.base_features[candidate as usize];
                    features[LexicalProbability] = prediction.probability;
                    features[NormalizedLexicalProbability] = prediction.probability / total;
                }
            }
        }
    }

    /// Sets the features of `candidate` that describe its entities' mentions, its relation's
    /// training statistics, and the knowledge base's sources that have its entities. A source is
    /// one training document or one file of triples.
    fn set_context_features(&mut self, candidate: usize) {
        let fact @ [head, relation, tail] = self.facts[candidate];
        let features = &mut self.base_features[candidate];

        let document = &self.lexical_document;
        features[NameSimilarity] = document.compute_name_similarity(head, tail) as f32;
        let gaps = document.find_shortest_gaps(head, tail);
        features[WordDistance] = gaps.first().map_or(0, |gap| gap.word_span.len()) as f32;
        let head_spans = &document.mention_spans[head as usize];
        let tail_spans = &document.mention_spans[tail as usize];
        features[HeadMentionCount] = head_spans.len() as f32;
        features[TailMentionCount] = tail_spans.len() as f32;
        let first_spans = head_spans.first().into_iter().chain(tail_spans.first());
        features[MaxFirstMentionPosition] =
            first_spans.map(|span| span.start).max().unwrap_or(0) as f32;

        let relation_statistics = self.statistics.relation_statistics[relation as usize];
        let fact_count = relation_statistics.fact_count as f32;
        let [head_count, tail_count] = relation_statistics.endpoint_counts;
        features[RelationFactCount] = fact_count;
        features[TailsPerHead] = fact_count / head_count.max(1) as f32;
        features[HeadsPerTail] = fact_count / tail_count.max(1) as f32;

        let source_counts = self.knowledge.count_sources(fact);
        features[StatingSourceCount] = source_counts.stating as f32;
        features[OmittingSourceCount] = (source_counts.cooccurring - source_counts.stating) as f32;
        let head_matches = &self.knowledge.entities[head as usize];
        let tail_matches = &self.knowledge.entities[tail as usize];
        let forward = DirectedRelation::forward(relation);
        features[MinNameMatchRatio] = head_matches
            .name_match_ratio
            .min(tail_matches.name_match_ratio);
        features[KnownHeadFrequency] = head_matches.compute_relation_frequency(forward);
        features[KnownTailFrequency] = tail_matches.compute_relation_frequency(forward.inverse());
    }
}
