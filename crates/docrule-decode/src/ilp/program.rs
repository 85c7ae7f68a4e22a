//! The problem type and its solution.

use std::ops::Range;

/// A minimization of the total cost of the true variables, under linear constraints that the
/// all-false assignment satisfies. A variable is an index into the costs.
#[derive(Debug, Clone)]
pub struct IntegerProgram {
    pub(super) costs: Vec<f64>,
    constraints: Vec<PackedConstraint>,
    /// The positive variables of all constraints, concatenated to avoid one allocation for each.
    positive_variables: Vec<u32>,
}

/// A feasible solution of an [`IntegerProgram`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Assignment {
    /// The value of each variable.
    pub values: Vec<bool>,
    /// Whether the solver proved that no feasible assignment has a lower cost.
    pub is_optimal: bool,
}

/// The inequality `sum(positive) - negative <= bound`, in which no variable occurs twice.
#[derive(Debug, Clone, Copy)]
pub(super) struct Constraint<'a> {
    pub positive: &'a [u32],
    pub negative: Option<u32>,
    pub bound: usize,
}

/// A [`Constraint`] whose positive variables are a range of `IntegerProgram::positive_variables`.
#[derive(Debug, Clone)]
struct PackedConstraint {
    positive: Range<usize>,
    negative: Option<u32>,
    bound: usize,
}

impl IntegerProgram {
    /// Creates an unconstrained program in which setting variable `i` to true costs `costs[i]`.
    pub fn new(costs: Vec<f64>) -> Self {
        Self {
            costs,
            constraints: Vec::new(),
            positive_variables: Vec::new(),
        }
    }

    /// Adds a variable whose true value costs `cost`, and returns its index.
    pub fn add_variable(&mut self, cost: f64) -> u32 {
        self.costs.push(cost);
        self.costs.len() as u32 - 1
    }

    /// Adds a Horn clause: if all `premises` are true, so is `conclusion`. Without a conclusion,
    /// the premises may not all be true. A repeated premise counts once.
    ///
    /// # Panics
    ///
    /// Panics if `premises` is empty.
    pub fn add_clause(&mut self, premises: &[u32], conclusion: Option<u32>) {
        assert!(!premises.is_empty(), "a clause needs at least one premise");
        let is_tautology = conclusion.is_some_and(|variable| premises.contains(&variable));
        if is_tautology {
            return;
        }
        let start = self.positive_variables.len();
        for premise in premises {
            if !self.positive_variables[start..].contains(premise) {
                self.positive_variables.push(*premise);
            }
        }
        let positive = start..self.positive_variables.len();
        self.constraints.push(PackedConstraint {
            bound: positive.len() - 1,
            positive,
            negative: conclusion,
        });
    }

    /// Adds the constraint that at most `max_count` of `variables`, which must be distinct, are
    /// true.
    pub fn add_cardinality_constraint(&mut self, variables: &[u32], max_count: usize) {
        let start = self.positive_variables.len();
        self.positive_variables.extend(variables);
        self.constraints.push(PackedConstraint {
            positive: start..self.positive_variables.len(),
            negative: None,
            bound: max_count,
        });
    }

    pub(super) fn iter_constraints(&self) -> impl Iterator<Item = Constraint<'_>> {
        self.constraints.iter().map(|packed| Constraint {
            positive: &self.positive_variables[packed.positive.clone()],
            negative: packed.negative,
            bound: packed.bound,
        })
    }
}

impl Constraint<'_> {
    /// Iterates over the variables with their coefficients.
    pub fn iter_terms(&self) -> impl Iterator<Item = (usize, f64)> {
        let positive_terms = self.positive.iter().map(|&index| (index as usize, 1.0));
        positive_terms.chain(self.negative.map(|index| (index as usize, -1.0)))
    }

    /// Iterates over the positive variables that are true in `values`.
    pub fn iter_true_variables(&self, values: &[bool]) -> impl Iterator<Item = usize> {
        let variables = self.positive.iter().map(|&index| index as usize);
        variables.filter(|&variable| values[variable])
    }

    pub fn is_violated(&self, values: &[bool]) -> bool {
        let is_negative_true = self.negative.is_some_and(|index| values[index as usize]);
        self.iter_true_variables(values).count() > self.bound + usize::from(is_negative_true)
    }
}
