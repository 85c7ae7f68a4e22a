//! The symbol table, which maps between named atoms and their numeric encoding.

use docrule_rules::problog::{Atom, Term};

use crate::{
    name_table::NameTable,
    tuple::{Interner, UNBOUND},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Predicate {
    pub(crate) name_id: u32,
    pub(crate) arity: usize,
    /// The bit mask of the anonymous arguments in a negated atom such as `\+p(A,_)`. If it is not
    /// 0, this is an auxiliary predicate that takes only the other arguments, and is true if some
    /// instance of `p` is.
    pub(crate) existential_mask: u64,
}

/// The interned predicates and constants of a program.
#[derive(Debug, Clone, Default)]
pub(crate) struct SymbolTable {
    pub(crate) predicate_names: NameTable,
    pub(crate) constants: NameTable,
    pub(crate) predicates: Interner<Predicate>,
}

/// An argument of an [`AtomPattern`]: a constant id, or an index into a clause's variable bindings.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Argument {
    Constant(u32),
    Variable(usize),
}

/// An atom that may have variables, with ids in place of names.
#[derive(Debug, Clone)]
pub(crate) struct AtomPattern {
    pub(crate) predicate: u32,
    pub(crate) arguments: Vec<Argument>,
}

impl SymbolTable {
    /// Returns the id of the ordinary, not auxiliary, predicate with `name_id` and `arity`.
    pub(crate) fn intern_predicate(&mut self, name_id: u32, arity: usize) -> u32 {
        let (id, _) = self.predicates.insert_full(Predicate {
            name_id,
            arity,
            existential_mask: 0,
        });
        id as u32
    }

    /// Encodes `atom`. A variable becomes its index in `variables`, and is appended if it is new.
    pub(crate) fn intern_atom<'a>(
        &mut self,
        atom: &'a Atom,
        variables: &mut Vec<&'a Term>,
    ) -> AtomPattern {
        let name_id = self.predicate_names.intern_name(&atom.name);
        AtomPattern {
            predicate: self.intern_predicate(name_id, atom.arguments.len()),
            arguments: atom
                .arguments
                .iter()
                .map(|term| self.intern_argument(term, variables))
                .collect(),
        }
    }

    /// Encodes one term as [`Self::intern_atom`] does. Each `_` is a new variable.
    pub(crate) fn intern_argument<'a>(
        &mut self,
        term: &'a Term,
        variables: &mut Vec<&'a Term>,
    ) -> Argument {
        if !term.is_variable() {
            return Argument::Constant(self.constants.intern_term(term));
        }
        let existing_index = variables
            .iter()
            .position(|&variable| variable == term && *term != Term::Anonymous);
        Argument::Variable(existing_index.unwrap_or_else(|| {
            variables.push(term);
            variables.len() - 1
        }))
    }

    /// Converts a ground `tuple` to a named atom. Existential arguments become `_`.
    pub(crate) fn decode_atom(&self, tuple: &[u32]) -> Atom {
        let predicate = self.predicates[tuple[0] as usize];
        let mut constants = tuple[1..].iter().map(|&id| self.constants.get_term(id));
        let decode_argument = |position: usize| match predicate.existential_mask >> position & 1 {
            0 => constants
                .next()
                .expect("the tuple has a constant for each non-existential argument"),
            _ => Term::Anonymous,
        };
        let name = self.predicate_names.get_term(predicate.name_id);
        Atom {
            name: name.name().to_owned(),
            arguments: (0..predicate.arity).map(decode_argument).collect(),
        }
    }
}

impl Argument {
    /// Returns the argument's constant id under `bindings`, or [`UNBOUND`].
    #[inline]
    pub(crate) fn resolve_constant(self, bindings: &[u32]) -> u32 {
        match self {
            Self::Constant(constant) => constant,
            Self::Variable(variable) => bindings[variable],
        }
    }
}

impl AtomPattern {
    /// Creates a pattern whose arguments are the variables with the indices in `variables`.
    pub(crate) fn from_variables(
        predicate: u32,
        variables: impl IntoIterator<Item = usize>,
    ) -> Self {
        Self {
            predicate,
            arguments: variables.into_iter().map(Argument::Variable).collect(),
        }
    }

    /// Overwrites `tuple` with the instance of the pattern under `bindings`.
    pub(crate) fn instantiate_into(&self, bindings: &[u32], tuple: &mut Vec<u32>) {
        tuple.clear();
        tuple.push(self.predicate);
        tuple.extend(
            self.arguments
                .iter()
                .map(|argument| argument.resolve_constant(bindings)),
        );
    }

    /// Extends `bindings` so that the pattern equals `tuple` in each argument that `tuple` binds.
    /// Returns false on a mismatch, after which `bindings` may be partly updated.
    pub(crate) fn unify_with(&self, tuple: &[u32], bindings: &mut [u32]) -> bool {
        self.arguments
            .iter()
            .zip(&tuple[1..])
            .all(|(&argument, &constant)| match argument {
                Argument::Variable(variable) if bindings[variable] == UNBOUND => {
                    bindings[variable] = constant;
                    true
                }
                _ => constant == UNBOUND || argument.resolve_constant(bindings) == constant,
            })
    }
}
