//! Ground clauses over numeric atom ids.

use std::ops::{Index, Range};

use crate::adjacency::AdjacencyLists;

/// A ground atom or its negation. The lowest bit is the sign, and the other 31 are the atom id.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Literal(u32);

impl Literal {
    pub(crate) fn new(atom: u32, is_negated: bool) -> Self {
        Self(atom << 1 | u32::from(is_negated))
    }

    pub(crate) fn atom(self) -> usize {
        (self.0 >> 1) as usize
    }

    pub(crate) fn is_negated(self) -> bool {
        self.0 & 1 == 1
    }
}

/// The statement that a ground clause is an instance of.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ClauseSource {
    /// An index into the program's clauses.
    ProgramClause(u32),
    /// An index into the given [`Facts`](crate::Facts).
    GivenFact(u32),
}

/// A fact or a ground rule. Its head is true if its body and its Bernoulli variable are true.
#[derive(Debug, Clone)]
pub(crate) struct GroundClause {
    pub(crate) head: u32,
    /// The probability that the clause's Bernoulli variable is true.
    pub(crate) weight: f64,
    pub(crate) source: ClauseSource,
    /// A range of [`GroundClauses::literals`].
    body: Range<u32>,
}

/// A list of ground clauses. The index of a clause is also the index of its Bernoulli variable.
#[derive(Debug, Clone, Default)]
pub(crate) struct GroundClauses {
    clauses: Vec<GroundClause>,
    /// The concatenated bodies.
    literals: Vec<Literal>,
}

impl GroundClauses {
    pub(crate) fn push(
        &mut self,
        head: u32,
        weight: f64,
        source: ClauseSource,
        body: impl IntoIterator<Item = Literal>,
    ) {
        let body_start = self.literals.len() as u32;
        self.literals.extend(body);
        self.clauses.push(GroundClause {
            head,
            weight,
            source,
            body: body_start..self.literals.len() as u32,
        });
    }

    /// Appends a copy of `other[clause]` in which each atom is replaced by `new_ids[atom]`.
    pub(crate) fn push_renumbered(&mut self, other: &Self, clause: usize, new_ids: &[u32]) {
        let body = other
            .get_body(clause)
            .iter()
            .map(|literal| Literal::new(new_ids[literal.atom()], literal.is_negated()));
        let head = new_ids[other.get_head(clause)];
        self.push(head, other[clause].weight, other[clause].source, body);
    }

    #[inline]
    pub(crate) fn get_body(&self, clause: usize) -> &[Literal] {
        let body = &self.clauses[clause].body;
        &self.literals[body.start as usize..body.end as usize]
    }

    #[inline]
    pub(crate) fn get_head(&self, clause: usize) -> usize {
        self.clauses[clause].head as usize
    }

    pub(crate) fn len(&self) -> usize {
        self.clauses.len()
    }

    pub(crate) fn iter(&self) -> std::slice::Iter<'_, GroundClause> {
        self.clauses.iter()
    }

    /// Iterates over the body literals of the clauses whose indices are in `clauses`.
    pub(crate) fn iter_literals(
        &self,
        clauses: Range<usize>,
    ) -> impl Iterator<Item = &Literal> + Clone {
        clauses.flat_map(|clause| self.get_body(clause))
    }

    /// Returns, for each atom in `0..atom_count`, the clauses that have it as their head.
    pub(crate) fn index_by_head(&self, atom_count: usize) -> AdjacencyLists {
        let entries = (0..self.len()).map(|clause| (self.get_head(clause), clause));
        AdjacencyLists::new(atom_count, entries)
    }

    /// Iterates over the edges `(head, body_atom)` of the dependency graph.
    pub(crate) fn iter_dependencies(&self) -> impl Iterator<Item = (usize, usize)> + Clone {
        (0..self.len()).flat_map(move |clause| {
            self.get_body(clause)
                .iter()
                .map(move |literal| (self.get_head(clause), literal.atom()))
        })
    }

    /// Iterates over `(body_atom, clause)` for every positive body literal.
    pub(crate) fn iter_positive_occurrences(&self) -> impl Iterator<Item = (usize, usize)> + Clone {
        (0..self.len()).flat_map(|clause| {
            self.get_body(clause)
                .iter()
                .filter(|literal| !literal.is_negated())
                .map(move |literal| (literal.atom(), clause))
        })
    }
}

impl Index<usize> for GroundClauses {
    type Output = GroundClause;

    #[inline]
    fn index(&self, clause: usize) -> &GroundClause {
        &self.clauses[clause]
    }
}
