//! Lazy constraint generation around an LP-based branch and bound solver.
//!
//! It starts from each variable's cheaper value, which satisfies most constraints. The violated
//! constraints become active, and each connected component of the active ones is solved separately,
//! until no constraint is violated. That assignment is optimal for a relaxation and feasible for
//! the whole program, so it is optimal.

use std::collections::BTreeMap;

use docrule_data::UnionFind;
use microlp::{ComparisonOp, OptimizationDirection, SolutionStatus, SolveOptions};

use super::program::{Assignment, Constraint, IntegerProgram};

/// The work budget of one program. A step is roughly one constraint term in one simplex pivot.
pub(super) const STEP_BUDGET: u64 = 200_000_000;
/// The estimated number of pivots for one branch and bound node.
const PIVOTS_PER_NODE: u64 = 50;
/// The fixed overhead of a pivot, in constraint terms.
const OVERHEAD_TERMS: u64 = 100;

impl IntegerProgram {
    /// Solves the program by branch and bound over LP relaxations of its violated constraints.
    ///
    /// # Panics
    ///
    /// Panics if a constraint has a variable that is out of range.
    pub fn solve(&self) -> Assignment {
        solve_with_lazy_constraints(self, STEP_BUDGET)
    }
}

/// Returns a feasible assignment, which is optimal if `step_budget` suffices.
pub(super) fn solve_with_lazy_constraints(
    program: &IntegerProgram,
    step_budget: u64,
) -> Assignment {
    let constraints = Vec::from_iter(program.iter_constraints());
    let mut solver = LazyConstraintSolver {
        costs: &program.costs,
        values: program.costs.iter().map(|&cost| cost < 0.0).collect(),
        remaining_steps: step_budget,
    };
    let is_optimal = solver.solve_until_feasible(&constraints);
    if !is_optimal {
        solver.repair_greedily(&constraints);
    }
    Assignment {
        values: solver.values,
        is_optimal,
    }
}

struct LazyConstraintSolver<'a> {
    costs: &'a [f64],
    /// The current assignment, which may be infeasible.
    values: Vec<bool>,
    remaining_steps: u64,
}

impl LazyConstraintSolver<'_> {
    /// Activates violated constraints and solves again until none is violated. Returns false if
    /// some component could not be solved to optimality, in which case the assignment may be
    /// infeasible.
    fn solve_until_feasible(&mut self, constraints: &[Constraint]) -> bool {
        let mut is_active = vec![false; constraints.len()];
        let mut is_optimal = true;
        while is_optimal {
            let mut is_feasible = true;
            for (constraint, is_active) in constraints.iter().zip(&mut is_active) {
                if constraint.is_violated(&self.values) {
                    *is_active = true;
                    is_feasible = false;
                }
            }
            if is_feasible {
                break;
            }
            let scan_steps = constraints.len() as u64;
            self.remaining_steps = self.remaining_steps.saturating_sub(scan_steps);
            let active_constraints: Vec<Constraint> = constraints
                .iter()
                .zip(&is_active)
                .filter_map(|(&constraint, is_active)| is_active.then_some(constraint))
                .collect();
            for component in split_into_components(&active_constraints, self.costs.len()) {
                let is_violated = |constraint: &Constraint| constraint.is_violated(&self.values);
                if component.iter().any(is_violated) {
                    is_optimal &= self.solve_component(&component) == Some(SolutionStatus::Optimal);
                }
            }
        }
        is_optimal
    }

    /// Assigns the variables of `component` and returns the status of that solution. Returns
    /// `None`, and changes no variable, if the budget is too small or the LP solver fails.
    fn solve_component(&mut self, component: &[Constraint]) -> Option<SolutionStatus> {
        let term_count = component.iter().flat_map(Constraint::iter_terms).count();
        let steps_per_pivot = OVERHEAD_TERMS + term_count as u64;
        let steps_per_node = steps_per_pivot * PIVOTS_PER_NODE;
        // microlp limits its nodes but not its pivots, so the root relaxation is deducted from the
        // budget in advance, at one pivot per constraint.
        let root_steps = steps_per_pivot.saturating_mul(component.len() as u64);
        self.remaining_steps = self.remaining_steps.checked_sub(root_steps)?;

        let mut problem = microlp::Problem::new(OptimizationDirection::Minimize);
        let mut lp_variables = BTreeMap::new();
        for constraint in component {
            let convert_term = |(variable, coefficient): (usize, f64)| {
                let add_variable = || problem.add_binary_var(self.costs[variable]);
                let lp_variable = *lp_variables.entry(variable).or_insert_with(add_variable);
                (lp_variable, coefficient)
            };
            let terms = Vec::from_iter(constraint.iter_terms().map(convert_term));
            problem.add_constraint(&terms[..], ComparisonOp::Le, constraint.bound as f64);
        }
        // A failed solve uses up the whole remaining budget.
        let available_steps = std::mem::take(&mut self.remaining_steps);
        let mut options = SolveOptions::default();
        options.node_limit = Some(available_steps / steps_per_node);
        let solution = problem.solve_with(options).ok()?.into_solution().ok()?;
        let used_steps = solution.stats().nodes_solved * steps_per_node;
        self.remaining_steps = available_steps.saturating_sub(used_steps);
        for (variable, lp_variable) in lp_variables {
            self.values[variable] = solution.var_value(lp_variable) > 0.5;
        }
        Some(solution.status())
    }

    /// Makes the assignment feasible. While a constraint is violated, it sets the most expensive of
    /// that constraint's true positive variables to false.
    ///
    /// A constraint's `negative` variable is the conclusion of a Horn clause, and its `positive`
    /// variables are the premises. Clearing a variable can violate the clauses that conclude it, so
    /// those are requeued. No variable is ever set to true, so the loop terminates.
    fn repair_greedily(&mut self, constraints: &[Constraint]) {
        let mut constraints_by_conclusion = vec![Vec::new(); self.values.len()];
        for constraint in constraints {
            if let Some(conclusion) = constraint.negative {
                constraints_by_conclusion[conclusion as usize].push(constraint);
            }
        }
        let mut worklist = Vec::from_iter(constraints);
        while let Some(constraint) = worklist.pop() {
            while constraint.is_violated(&self.values) {
                let most_expensive = constraint
                    .iter_true_variables(&self.values)
                    .max_by(|&first, &second| self.costs[first].total_cmp(&self.costs[second]))
                    .expect("a violated constraint has a true positive variable");
                self.values[most_expensive] = false;
                worklist.append(&mut constraints_by_conclusion[most_expensive]);
            }
        }
    }
}

/// Splits `constraints` into connected components, which share no variable.
fn split_into_components<'a>(
    constraints: &[Constraint<'a>],
    variable_count: usize,
) -> impl Iterator<Item = Vec<Constraint<'a>>> {
    let mut variable_sets = UnionFind::new(variable_count);
    for constraint in constraints {
        for (variable, _) in constraint.iter_terms() {
            variable_sets.merge_into(variable, constraint.positive[0] as usize);
        }
    }
    let mut components_by_root = BTreeMap::<usize, Vec<Constraint>>::new();
    for &constraint in constraints {
        let root = variable_sets.find(constraint.positive[0] as usize);
        components_by_root.entry(root).or_default().push(constraint);
    }
    components_by_root.into_values()
}
