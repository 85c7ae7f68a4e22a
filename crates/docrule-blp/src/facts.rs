//! Probabilistic facts that the caller gives separately from a program.

use docrule_data::{Triples, Vocabulary};

use crate::{error::Error, tuple::MAX_ARITY};

/// Ground atoms, each of which is true with its own probability, independently of the others.
///
/// Adding an atom twice creates two independent facts that combine by noisy-or, as in ProbLog.
#[derive(Debug, Clone, Default)]
pub struct Facts {
    pub(crate) predicate_names: Vocabulary,
    pub(crate) constants: Vocabulary,
    pub(crate) entries: Vec<GivenFact>,
}

#[derive(Debug, Clone)]
pub(crate) struct GivenFact {
    /// An id in [`Facts::predicate_names`].
    pub(crate) predicate: u32,
    /// Ids in [`Facts::constants`].
    pub(crate) arguments: Box<[u32]>,
    pub(crate) probability: f64,
}

impl Facts {
    /// Converts each triple to `relation(subject,object)`, with its probability multiplied by
    /// `probability_scale`. A duplicate triple counts once, with its highest probability.
    ///
    /// # Errors
    /// Returns [`Error::InvalidInput`] if a scaled probability is not from 0 to 1.
    pub fn from_triples(triples: &Triples, probability_scale: f64) -> Result<Self, Error> {
        let mut facts = Self::default();
        for ([subject, relation, object], probability) in triples.iter().zip(&triples.probabilities)
        {
            facts.add(
                relation,
                &[subject, object],
                probability * probability_scale,
            )?;
        }
        facts.remove_duplicates();
        Ok(facts)
    }

    /// Adds the fact `predicate(arguments)`, and returns the index by which proofs refer to it.
    ///
    /// # Errors
    /// Returns [`Error::InvalidInput`] if `probability` is not from 0 to 1, or if there are more
    /// than 64 `arguments`.
    pub fn add(
        &mut self,
        predicate: &str,
        arguments: &[&str],
        probability: f64,
    ) -> Result<usize, Error> {
        let create_error = |reason: String| {
            let input = format!("the fact {predicate}({})", arguments.join(","));
            Error::invalid_input(input, reason)
        };
        if !(0.0..=1.0).contains(&probability) {
            let reason = format!("{probability} is not a probability from 0 to 1");
            return Err(create_error(reason));
        }
        if arguments.len() > MAX_ARITY {
            let reason = format!("it has more than {MAX_ARITY} arguments");
            return Err(create_error(reason));
        }
        self.entries.push(GivenFact {
            predicate: self.predicate_names.intern(predicate),
            arguments: arguments
                .iter()
                .map(|name| self.constants.intern(name))
                .collect(),
            probability,
        });
        Ok(self.entries.len() - 1)
    }

    /// Returns the number of facts.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Returns whether there are no facts.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Returns whether some fact has the predicate `name/arity`.
    pub(crate) fn has_predicate(&self, name: &str, arity: usize) -> bool {
        self.predicate_names.get_id(name).is_some_and(|id| {
            self.entries
                .iter()
                .any(|fact| fact.predicate == id && fact.arguments.len() == arity)
        })
    }

    /// Keeps only the most probable fact for each atom. This changes the indices of the facts.
    pub(crate) fn remove_duplicates(&mut self) {
        self.entries.sort_unstable_by(|left, right| {
            let by_atom = left.get_atom_key().cmp(&right.get_atom_key());
            by_atom.then(right.probability.total_cmp(&left.probability))
        });
        self.entries
            .dedup_by(|left, right| left.get_atom_key() == right.get_atom_key());
    }
}

impl GivenFact {
    fn get_atom_key(&self) -> (u32, &[u32]) {
        (self.predicate, &self.arguments)
    }
}
