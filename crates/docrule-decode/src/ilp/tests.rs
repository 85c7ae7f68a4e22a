//! Tests of the solver against exhaustive enumeration, at full and at reduced budgets.

use rand::{RngExt, SeedableRng, seq::index::sample};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::{
    program::IntegerProgram,
    solver::{STEP_BUDGET, solve_with_lazy_constraints},
};

/// Generates a program of random clauses with one or two premises.
fn generate_clause_program(seed: u64, variable_count: u32, clause_count: usize) -> IntegerProgram {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let costs = (0..variable_count).map(|_| f64::from(-rng.random_range(-0.4..0.6_f32)));
    let mut program = IntegerProgram::new(costs.collect());
    for _ in 0..clause_count {
        let [first, second, conclusion] =
            std::array::from_fn(|_| rng.random_range(0..variable_count));
        let second = if rng.random_bool(0.3) { first } else { second };
        program.add_clause(&[first, second], rng.random_bool(0.9).then_some(conclusion));
    }
    program
}

/// Returns the total cost of the true variables, or `None` if `values` is infeasible.
fn compute_cost(program: &IntegerProgram, values: &[bool]) -> Option<f64> {
    let is_feasible = program.iter_constraints().all(|constraint| {
        let true_terms = constraint
            .iter_terms()
            .filter(|&(variable, _)| values[variable]);
        true_terms.map(|(_, coefficient)| coefficient).sum::<f64>() <= constraint.bound as f64
    });
    let terms = program.costs.iter().zip(values);
    is_feasible.then(|| terms.map(|(cost, &value)| cost * f64::from(value)).sum())
}

/// Returns the optimal cost by enumerating all assignments.
fn find_minimum_cost(program: &IntegerProgram) -> f64 {
    let variable_count = program.costs.len();
    (0..1 << variable_count)
        .map(|mask| Vec::from_iter((0..variable_count).map(|bit| mask >> bit & 1 == 1)))
        .filter_map(|values| compute_cost(program, &values))
        .fold(0.0, f64::min)
}

#[test]
fn solver_finds_the_optimum_of_small_clause_programs() {
    for seed in 0..400 {
        let program = generate_clause_program(seed, 10, seed as usize % 25);
        let expected_cost = find_minimum_cost(&program);
        let assignment = program.solve();
        let cost = compute_cost(&program, &assignment.values).unwrap();
        assert!(assignment.is_optimal, "seed {seed}");
        assert!((cost - expected_cost).abs() < 1e-5, "seed {seed}");
    }
}

#[test]
fn a_clause_ignores_repeated_premises_and_forbids_its_premises_without_a_conclusion() {
    let mut program = IntegerProgram::new(vec![-1.0, 2.0, -2.0, -3.0, -1.0]);
    program.add_clause(&[0, 0], Some(1));
    program.add_clause(&[2, 3], None);
    program.add_clause(&[4], Some(4));
    assert_eq!(program.solve().values, [false, false, false, true, true]);
}

#[test]
fn solver_finds_a_feasible_low_cost_assignment_of_a_large_connected_program() {
    let program = generate_clause_program(0, 20_000, 60_000);
    let assignment = program.solve();
    let cost = compute_cost(&program, &assignment.values).unwrap();
    assert!(cost < -500.0 && !assignment.is_optimal, "{cost}");
}

#[test]
fn solver_is_feasible_at_any_budget_and_reports_only_the_optimum_as_optimal() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut optimal_count = 0;
    let mut truncated_count = 0;
    for _ in 0..40 {
        let costs = (0..10).map(|_| rng.random_range(-3.0..2.0));
        let mut program = IntegerProgram::new(costs.collect());
        for constraint_index in 0..16 {
            let indices = sample(&mut rng, 10, 2 + constraint_index % 3);
            let variables = Vec::from_iter(indices.iter().map(|index| index as u32));
            match constraint_index % 4 {
                0 => program.add_cardinality_constraint(&variables, 1),
                _ => program.add_clause(&variables[1..], Some(variables[0])),
            }
        }
        let expected_cost = find_minimum_cost(&program);
        for step_budget in [0, 1_000, 10_000, STEP_BUDGET] {
            let assignment = solve_with_lazy_constraints(&program, step_budget);
            let cost = compute_cost(&program, &assignment.values).unwrap();
            if assignment.is_optimal {
                assert!(
                    (cost - expected_cost).abs() < 1e-6,
                    "{cost} {expected_cost}"
                );
                optimal_count += 1;
            } else {
                assert!(step_budget < STEP_BUDGET);
                truncated_count += 1;
            }
        }
    }
    assert!(optimal_count >= 40, "{optimal_count}");
    assert!(truncated_count >= 40, "{truncated_count}");
}
