//! The features of a candidate fact, which are the input of the boosted trees.

use std::ops::{Index, IndexMut};

use serde::Serialize;

/// A group of features to which an explanation attributes part of a fact's log-odds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    /// The model's decision and score.
    Model,
    /// The rules that derive the fact.
    Rules,
    /// Whether the facts that it implies, by forward and reverse rules, are probable.
    Consequences,
    /// The other facts that compete with it for its head, its tail or its entity pair.
    #[serde(rename = "rivals")]
    Competitors,
    /// The known facts about entities with the same names.
    #[serde(rename = "known")]
    KnownFacts,
    /// The entities' types and names, and the words around and between their mentions.
    #[serde(rename = "wording")]
    Lexical,
    /// The prominence of the entities in the document, and the relation's training statistics.
    Context,
}

/// A monotonic constraint on the splits of one feature. The constraints are prior knowledge, since
/// a hundred documents are too few to learn them from.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Monotonicity {
    /// A larger feature value may only lower the log-odds.
    Decreasing = -1,
    Unconstrained = 0,
    /// A larger feature value may only raise the log-odds.
    Increasing = 1,
}

pub(crate) struct FeatureSpec {
    /// The name of the feature in a refiner's file.
    pub stored_name: &'static str,
    pub evidence: Evidence,
    pub monotonicity: Monotonicity,
}

/// Defines [`Feature`] and [`FEATURE_SPECS`] from one list, so that their orders agree.
macro_rules! define_features {
    ($($(#[$doc:meta])* $name:ident($stored_name:literal, $evidence:ident, $monotonicity:ident),)*) => {
        /// A column of a [`FeatureVector`]. Stored trees refer to columns by index, so the order is
        /// part of the file format.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Feature { $($(#[$doc])* $name),* }

        pub(crate) const FEATURE_SPECS: &[FeatureSpec] = &[$(FeatureSpec {
            stored_name: $stored_name,
            evidence: Evidence::$evidence,
            monotonicity: Monotonicity::$monotonicity,
        }),*];
    };
}

// The strength of a rule instance is the rule's weight times the probabilities of its premises.
define_features! {
    /// It is 1 if the model accepted the fact, and 0 otherwise.
    IsAccepted("Accepted", Model, Increasing),
    ModelScore("Score", Model, Increasing),
    /// The candidate's probability at the input of the current round.
    InputProbability("Belief", Model, Unconstrained),
    /// The strength of the best derivation from the model's predictions.
    ModelClosure("Closure", Rules, Increasing),
    /// The strength of the best derivation that may also use known facts and lexical predictions.
    FullClosure("WideClosure", Rules, Increasing),
    MaxRuleStrength("BestRule", Rules, Increasing),
    /// The noisy-or of the strengths of the soft rules that derive the fact.
    SoftRuleNoisyOr("AnyRule", Rules, Increasing),
    MaxConstraintStrength("BestConstraint", Rules, Increasing),
    MaxOneAtomRuleStrength("BestShortRule", Rules, Increasing),
    MaxTwoAtomRuleStrength("BestLongRule", Rules, Increasing),
    /// The maximum probability that the fact implies a false one.
    MaxViolatedConsequence("WorstConsequence", Consequences, Decreasing),
    ViolatedConsequenceSum("FailedConsequences", Consequences, Decreasing),
    SatisfiedConsequenceSum("HeldConsequences", Consequences, Increasing),
    /// The maximum probability that the fact implies a true one.
    MaxSatisfiedConsequence("BestConsequence", Consequences, Increasing),
    /// The maximum of a reverse rule's weight times the probability that its body is false.
    MaxViolatedReverseRule("UnmetReverse", Consequences, Decreasing),
    MaxSatisfiedReverseRule("MetReverse", Consequences, Increasing),
    /// The maximum probability of another fact with the same head and relation.
    MaxHeadCompetitor("HeadRival", Competitors, Decreasing),
    /// The maximum probability of another fact with the same tail and relation.
    MaxTailCompetitor("TailRival", Competitors, Unconstrained),
    HeadCompetitorSum("HeadRivals", Competitors, Unconstrained),
    TailCompetitorSum("TailRivals", Competitors, Unconstrained),
    /// The fact's fraction of the total probability of the facts with its head and relation.
    HeadProbabilityFraction("HeadLead", Competitors, Increasing),
    /// The maximum probability of another fact of the entity pair that no rule links to this one.
    MaxUnlinkedPairFact("Excluded", Competitors, Decreasing),
    /// The maximum probability of another fact of the entity pair that a rule links to this one.
    MaxLinkedPairFact("SamePair", Context, Unconstrained),
    /// The expected number of other facts of the head entity.
    HeadDegree("HeadFacts", Context, Unconstrained),
    /// The expected number of other facts of the tail entity.
    TailDegree("TailFacts", Context, Unconstrained),
    /// The smoothed fraction of the sources with both entities that state the fact.
    KnownFactRate("KnownRate", KnownFacts, Increasing),
    StatingSourceCount("KnownWith", KnownFacts, Increasing),
    /// The number of sources that have both entities but do not state the fact.
    OmittingSourceCount("KnownWithout", KnownFacts, Decreasing),
    MinNameMatchRatio("KnownFit", KnownFacts, Unconstrained),
    /// The smoothed fraction of the head's sources in which it is a head of the relation.
    KnownHeadFrequency("KnownHead", KnownFacts, Increasing),
    /// The smoothed fraction of the tail's sources in which it is a tail of the relation.
    KnownTailFrequency("KnownTail", KnownFacts, Increasing),
    LexicalProbability("Reading", Lexical, Increasing),
    /// The lexical probability divided by its sum over all tails of the head and relation.
    NormalizedLexicalProbability("ReadingShare", Lexical, Increasing),
    NameSimilarity("Likeness", Lexical, Unconstrained),
    /// The number of words between the nearest mentions of the two entities.
    WordDistance("Distance", Lexical, Decreasing),
    HeadMentionCount("HeadMentions", Context, Unconstrained),
    TailMentionCount("TailMentions", Context, Unconstrained),
    /// The word index of the later of the two entities' first mentions. Many models encode only the
    /// start of a long document.
    MaxFirstMentionPosition("Start", Context, Unconstrained),
    /// The number of training facts of the relation.
    RelationFactCount("RelationFacts", Context, Unconstrained),
    TailsPerHead("TailsPerHead", Context, Unconstrained),
    HeadsPerTail("HeadsPerTail", Context, Unconstrained),
}

pub(crate) const FEATURE_COUNT: usize = FEATURE_SPECS.len();

/// The feature values of one candidate.
#[derive(Debug, Clone, Copy)]
pub(crate) struct FeatureVector {
    pub values: [f32; FEATURE_COUNT],
}

impl FeatureVector {
    pub const ZERO: Self = Self {
        values: [0.0; FEATURE_COUNT],
    };

    /// Sets `feature` to the larger of its current value and `value`.
    pub fn update_max(&mut self, feature: Feature, value: f32) {
        self[feature] = self[feature].max(value);
    }
}

impl Index<Feature> for FeatureVector {
    type Output = f32;

    fn index(&self, feature: Feature) -> &f32 {
        &self.values[feature as usize]
    }
}

impl IndexMut<Feature> for FeatureVector {
    fn index_mut(&mut self, feature: Feature) -> &mut f32 {
        &mut self.values[feature as usize]
    }
}
