//! Ids for the names of a program, and the matching of given facts to them.

use std::collections::BTreeSet;

use docrule_data::{Vocabulary, normalize_unicode};
use docrule_rules::problog::{Term, canonicalize_number};
use rustc_hash::FxHashMap;

use crate::{
    error::Error,
    tuple::{Interner, UNBOUND},
};

/// Interns either predicate names or constants.
///
/// A program tells `7`, `'7'` and `"7"` apart, but the names of given facts have neither quotes nor
/// types. Such a name therefore matches the one term of the program that has the same text.
#[derive(Debug, Clone, Default)]
pub(crate) struct NameTable {
    /// The unquoted names and the numbers. Their ids count up from 0.
    names: Vocabulary,
    /// The [`Term::Quoted`] constants. Their ids count down from [`UNBOUND`], exclusive.
    quoted_terms: Interner<Term>,
    /// The ids of the terms that are not a [`Term::Constant`], by their text.
    ids_by_text: FxHashMap<String, BTreeSet<u32>>,
    /// The spelling of an id in the given facts, where the program spells it differently.
    fact_spellings: FxHashMap<u32, String>,
}

impl NameTable {
    pub(crate) fn intern_name(&mut self, name: &str) -> u32 {
        self.names.intern(&normalize_unicode(name))
    }

    /// Returns the id of `term`, which must not be a variable.
    pub(crate) fn intern_term(&mut self, term: &Term) -> u32 {
        let id = match term {
            Term::Quoted { .. } => {
                let (index, _) = self.quoted_terms.insert_full(term.clone());
                UNBOUND - 1 - index as u32
            }
            Term::Number(literal) => self.names.intern(&canonicalize_number(literal)),
            _ => return self.intern_name(term.name()),
        };
        self.ids_by_text
            .entry(term.name().to_owned())
            .or_default()
            .insert(id);
        id
    }

    /// Returns an id for each of `fact_names`. Every name of the program must be interned first.
    ///
    /// # Errors
    /// Returns [`Error::InvalidInput`] if a name matches two different terms of the program, or if
    /// a term matches two different names.
    pub(crate) fn intern_fact_names(&mut self, fact_names: &Vocabulary) -> Result<Vec<u32>, Error> {
        let program_name_count = self.names.len();
        let mut ids = Vec::with_capacity(fact_names.len());
        let mut matched_names = FxHashMap::default();
        for name in fact_names.iter() {
            let normalized = normalize_unicode(name);
            let constant_id = self
                .names
                .get_id(&normalized)
                .filter(|&id| (id as usize) < program_name_count);
            let mut matching_ids = self
                .ids_by_text
                .get(&*normalized)
                .into_iter()
                .flatten()
                .copied()
                .chain(constant_id);
            let Some(id) = matching_ids.next() else {
                ids.push(self.names.intern(name));
                continue;
            };
            let create_ambiguity_error = |reason: String| {
                let input = format!("the name {name:?} of the given facts is ambiguous");
                Error::invalid_input(input, reason)
            };
            if let Some(other_id) = matching_ids.next() {
                let first = self.get_term(id);
                let second = self.get_term(other_id);
                return Err(create_ambiguity_error(format!(
                    "`{first}` and `{second}` are different constants of the program, and both \
                     match it; use only one of them"
                )));
            }
            if let Some(other_name) = matched_names.insert(id, name)
                && normalize_unicode(other_name) != normalized
            {
                return Err(create_ambiguity_error(format!(
                    "it is the same number as their {other_name:?}; put the number in single \
                     quotes in the program"
                )));
            }
            if self.get_name(id) != Some(name) {
                self.fact_spellings.insert(id, name.to_owned());
            }
            ids.push(id);
        }
        Ok(ids)
    }

    /// Returns the term for `id`, as the given facts spell it if they have it.
    pub(crate) fn get_term(&self, id: u32) -> Term {
        match self
            .fact_spellings
            .get(&id)
            .map(String::as_str)
            .or_else(|| self.get_name(id))
        {
            Some(name) => Term::Constant(name.to_owned()),
            None => self.quoted_terms[(UNBOUND - 1 - id) as usize].clone(),
        }
    }

    /// Returns whether some interned term has the text `name`.
    pub(crate) fn contains(&self, name: &str) -> bool {
        self.names.get_id(name).is_some() || self.ids_by_text.contains_key(name)
    }

    fn get_name(&self, id: u32) -> Option<&str> {
        ((id as usize) < self.names.len()).then(|| self.names.get_name(id))
    }
}
