//! Three-valued evaluation of a network under a partial assignment of its Bernoulli variables.

use std::ops::{BitAnd, BitOr, Not};

use crate::{
    ground_clause::Literal,
    network::{GroundNetwork, Worklist},
    observation::Observation,
    world_set::WorldSet,
};

/// One truth value, or a vector with one truth value for each world of a block.
pub(crate) trait TruthValue:
    Copy + From<bool> + BitAnd<Output = Self> + BitOr<Output = Self> + Not<Output = Self>
{
    /// Returns whether the value is true in at least one world.
    fn is_any_true(self) -> bool;
}

impl TruthValue for bool {
    fn is_any_true(self) -> bool {
        self
    }
}

impl TruthValue for WorldSet {
    #[inline]
    fn is_any_true(self) -> bool {
        !self.is_empty()
    }
}

/// A lower and an upper bound on a truth value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct TruthBounds<T> {
    /// True if the value is true under every completion of the partial assignment.
    pub(crate) lower: T,
    /// False if the value is false under every completion of the partial assignment.
    pub(crate) upper: T,
}

impl<T: TruthValue> TruthBounds<T> {
    /// Returns the bounds of a value that is known exactly.
    pub(crate) fn from_value(value: T) -> Self {
        Self {
            lower: value,
            upper: value,
        }
    }

    /// Returns the bounds of an unassigned Bernoulli variable that is true with `probability`.
    pub(crate) fn from_probability(probability: f64) -> Self {
        Self {
            lower: (probability >= 1.0).into(),
            upper: (probability > 0.0).into(),
        }
    }

    #[inline]
    fn from_literal(literal: Literal, atom_bounds: &[Self]) -> Self {
        let bounds = atom_bounds[literal.atom()];
        if literal.is_negated() {
            Self {
                lower: !bounds.upper,
                upper: !bounds.lower,
            }
        } else {
            bounds
        }
    }

    /// Returns the bounds of the conjunction of this value and every literal of `body`.
    #[inline]
    pub(crate) fn conjoin_body(self, body: &[Literal], atom_bounds: &[Self]) -> Self {
        body.iter().fold(self, |conjunction, &literal| {
            let literal_bounds = Self::from_literal(literal, atom_bounds);
            Self {
                lower: conjunction.lower & literal_bounds.lower,
                upper: conjunction.upper & literal_bounds.upper,
            }
        })
    }

    /// Returns true where the two bounds differ.
    #[inline]
    pub(crate) fn is_undetermined(self) -> T {
        self.upper & !self.lower
    }

    /// Returns true where the bounds exclude the value of `observation`.
    #[inline]
    pub(crate) fn contradicts(self, observation: &Observation) -> T {
        if observation.value {
            !self.upper
        } else {
            self.lower
        }
    }
}

/// Recomputes `atom_bounds` for the SCCs in `scc_indices`, which must be in topological order, from
/// `variable_bounds` and the bounds of the earlier SCCs.
pub(crate) fn evaluate_sccs<T: TruthValue>(
    network: &GroundNetwork,
    scc_indices: impl IntoIterator<Item = usize>,
    variable_bounds: &[TruthBounds<T>],
    atom_bounds: &mut [TruthBounds<T>],
    worklist: &mut Worklist,
) {
    for scc_index in scc_indices {
        let scc = &network.sccs[scc_index];
        atom_bounds[scc.atoms.clone()].fill(TruthBounds::from_value(false.into()));
        network.compute_fixpoint(scc, worklist, |clause| {
            apply_clause(network, clause, variable_bounds, atom_bounds)
        });
    }
}

/// Raises the bounds of the head of `clause` to those of the conjunction of its variable and its
/// body. Returns whether they changed.
#[inline]
pub(crate) fn apply_clause<T: TruthValue>(
    network: &GroundNetwork,
    clause: usize,
    variable_bounds: &[TruthBounds<T>],
    atom_bounds: &mut [TruthBounds<T>],
) -> bool {
    let body = network.clauses.get_body(clause);
    let derived = variable_bounds[clause].conjoin_body(body, atom_bounds);
    let head = &mut atom_bounds[network.clauses.get_head(clause)];
    let changed = derived.lower & !head.lower | derived.upper & !head.upper;
    *head = TruthBounds {
        lower: head.lower | derived.lower,
        upper: head.upper | derived.upper,
    };
    changed.is_any_true()
}

/// Returns the bounds of every atom when no variable is assigned.
pub(crate) fn compute_prior_bounds(network: &GroundNetwork) -> Vec<TruthBounds<bool>> {
    let variable_bounds: Vec<_> = network
        .clauses
        .iter()
        .map(|clause| TruthBounds::from_probability(clause.weight))
        .collect();
    let mut atom_bounds = vec![TruthBounds::from_value(false); network.atom_count()];
    evaluate_sccs(
        network,
        0..network.sccs.len(),
        &variable_bounds,
        &mut atom_bounds,
        &mut Worklist::new(network),
    );
    atom_bounds
}
