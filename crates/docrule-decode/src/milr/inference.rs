//! Decoding one document with a MILR program.

use docrule_data::{Document, Margins, Prediction};
use rustc_hash::FxHashSet;

use super::{
    grounding::{GroundProgram, ground_program},
    program::Program,
};
use crate::{
    error::Error,
    fact::DecodedFact,
    scores::validate_margins,
    top_k::{DecodeOptions, decode_top_k},
};

/// The facts that a [`Program`] selected for a document.
#[derive(Debug, Clone, PartialEq)]
pub struct Solution {
    /// The accepted facts, ordered by head, tail and relation id, each with the model's score.
    pub predictions: Vec<Prediction>,
    /// Whether the facts are proven optimal. It is false if the solver ran out of steps or failed,
    /// and the facts satisfy every constraint even then.
    pub is_optimal: bool,
}

/// The numeric form of a [`Solution`].
struct NumericSolution {
    facts: Vec<DecodedFact>,
    is_optimal: bool,
}

impl Program {
    /// Returns the accepted facts of `document`, each with the sigmoid of its margin as its score.
    ///
    /// # Errors
    ///
    /// Returns [`Error::InvalidMargins`] if `margins` does not match `document` and
    /// [`relations`](Self::relations) or contains NaN, and [`Error::DocumentTooLarge`] if the rule
    /// bodies match too many paths.
    pub fn solve(&self, document: &Document, margins: &Margins) -> Result<Vec<Prediction>, Error> {
        Ok(self.solution(document, margins)?.predictions)
    }

    /// Returns the result of [`solve`](Self::solve), and whether it is proven optimal.
    ///
    /// # Errors
    ///
    /// Returns the same errors as [`solve`](Self::solve).
    pub fn solution(&self, document: &Document, margins: &Margins) -> Result<Solution, Error> {
        let NumericSolution { facts, is_optimal } = self.select_facts(document, margins)?;
        let predictions = facts
            .into_iter()
            .map(|fact| fact.to_prediction(document, &self.relations))
            .collect();
        Ok(Solution {
            predictions,
            is_optimal,
        })
    }

    /// Returns the result of [`solve`](Self::solve) in numeric form. With `min_candidate_score`,
    /// the other facts that [`decode_top_k`] returns for that score follow as candidates.
    ///
    /// # Errors
    ///
    /// Returns the same errors as [`solve`](Self::solve).
    pub fn decode(
        &self,
        document: &Document,
        margins: &Margins,
        min_candidate_score: Option<f32>,
    ) -> Result<Vec<DecodedFact>, Error> {
        let mut facts = self.select_facts(document, margins)?.facts;
        if min_candidate_score.is_some() {
            let get_key = |fact: &DecodedFact| (fact.head, fact.tail, fact.relation);
            let accepted_keys: FxHashSet<_> = facts.iter().map(get_key).collect();
            let candidates_only = DecodeOptions {
                max_labels: 0,
                min_candidate_score,
            };
            let mut candidates = decode_top_k(margins, &self.relations, candidates_only);
            candidates.retain(|fact| !accepted_keys.contains(&get_key(fact)));
            facts.append(&mut candidates);
        }
        Ok(facts)
    }

    fn select_facts(
        &self,
        document: &Document,
        margins: &Margins,
    ) -> Result<NumericSolution, Error> {
        validate_margins(document, margins, self.relations.len())?;
        let GroundProgram {
            facts,
            integer_program,
        } = ground_program(self, document, margins)?;
        let assignment = integer_program.solve();
        let mut facts: Vec<DecodedFact> = facts
            .into_iter()
            .zip(assignment.values)
            .filter(|&(_, is_accepted)| is_accepted)
            .map(|([head, relation, tail], accepted)| DecodedFact {
                head: head as usize,
                tail: tail as usize,
                relation,
                margin: margins.pair(head as usize, tail as usize)[relation as usize],
                accepted,
            })
            .collect();
        facts.sort_unstable_by_key(|fact| (fact.head, fact.tail, fact.relation));
        Ok(NumericSolution {
            facts,
            is_optimal: assignment.is_optimal,
        })
    }
}
