//! Compares every inference method with the enumeration of all worlds, on small random programs.

mod oracle;

use docrule_blp::{Error, Facts, InferenceMethod, Options, Program};
use docrule_rules::problog::Literal;
use oracle::{Reference, enumerate_worlds, generate_program, is_instance_of};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

struct TestCase {
    text: String,
    program: Program,
    reference: Reference,
}

/// Generates `case_count` random programs that are small enough to enumerate.
fn generate_cases(seed: u64, case_count: usize) -> impl Iterator<Item = TestCase> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    std::iter::repeat_with(move || generate_program(&mut rng))
        .filter_map(|text| {
            let program = Program::parse(&text).unwrap();
            let reference = enumerate_worlds(program.source())?;
            Some(TestCase {
                text,
                program,
                reference,
            })
        })
        .take(case_count)
}

#[derive(Debug, Default)]
struct Coverage {
    /// The number of uncertain answers that the method under test computed.
    answer_count: usize,
    /// The number of programs with impossible evidence.
    impossible_count: usize,
}

/// Asserts that every marginal of `case_count` programs is within its error bound of the reference.
fn check_marginals(
    seed: u64,
    case_count: usize,
    options: &Options,
    method: InferenceMethod,
) -> Coverage {
    let mut coverage = Coverage::default();
    for TestCase {
        text,
        program,
        reference,
    } in generate_cases(seed, case_count)
    {
        let result = program.infer(&Facts::default(), options);
        if reference.evidence_probability == 0.0 {
            assert!(
                matches!(result, Err(Error::ImpossibleEvidence { .. })),
                "{text}\n{result:?}"
            );
            coverage.impossible_count += 1;
            continue;
        }
        let answers = result.unwrap_or_else(|error| panic!("{text}\n{error}"));
        let queries = &program.source().queries;
        let is_queried = |atom| {
            queries.is_empty()
                || queries
                    .iter()
                    .any(|query| is_instance_of(atom, &query.atom))
        };
        let joint_probabilities = &reference.joint_probabilities;
        for atom in joint_probabilities.keys().filter(|atom| is_queried(atom)) {
            assert!(
                answers.iter().any(|answer| answer.atom == *atom),
                "{text}\nno answer for {atom}"
            );
        }
        for answer in &answers {
            let joint_probability = joint_probabilities.get(&answer.atom).unwrap_or(&0.0);
            let expected = joint_probability / reference.evidence_probability;
            assert!(is_queried(&answer.atom), "{text}\n{answer:?}");
            assert!(
                (answer.probability - expected).abs() <= answer.error_bound + 1e-12,
                "{text}\nexpected {expected}, got {answer:?}"
            );
            assert!(
                answer.method == method || answer.error_bound <= options.max_error,
                "{text}\n{answer:?}"
            );
            let is_uncertain = expected > 0.0 && expected < 0.999;
            coverage.answer_count += usize::from(answer.method == method && is_uncertain);
        }
    }
    coverage
}

#[test]
fn exact_marginals_match_enumeration() {
    let options = Options {
        max_error: 1e-15,
        ..Options::default()
    };
    let coverage = check_marginals(1, 1500, &options, InferenceMethod::Exact);
    assert!(
        coverage.answer_count > 1000 && coverage.impossible_count > 100,
        "{coverage:?}"
    );
}

#[test]
fn sampled_marginals_match_enumeration_within_error_bounds() {
    let options = Options {
        max_exact_steps: 0,
        max_error: 0.03,
        confidence: 0.9999,
        ..Options::default()
    };
    let coverage = check_marginals(2, 500, &options, InferenceMethod::Sampling);
    assert!(coverage.answer_count > 300, "{coverage:?}");
}

#[test]
fn first_proof_is_the_most_probable() {
    let options = Options {
        proofs: 3,
        ..Options::default()
    };
    let mut multiple_proof_count = 0;
    for TestCase {
        text,
        program,
        reference,
    } in generate_cases(3, 3000)
    {
        let source = program.source();
        let has_negation = source
            .clauses
            .iter()
            .flat_map(|clause| &clause.body)
            .any(|literal| matches!(literal, Literal::Negative(_)));
        if has_negation || !source.evidence.is_empty() {
            continue;
        }
        for answer in program.infer(&Facts::default(), &options).unwrap() {
            let probabilities: Vec<_> = answer
                .proofs
                .iter()
                .map(|proof| proof.probability)
                .collect();
            let expected = reference
                .best_proof_probabilities
                .get(&answer.atom)
                .unwrap_or(&0.0);
            assert!(
                (probabilities.first().unwrap_or(&0.0) - expected).abs() < 1e-12,
                "{text}\n{answer:?}"
            );
            assert!(
                probabilities.is_sorted_by(|previous, next| previous + 1e-12 >= *next),
                "{text}\n{answer:?}"
            );
            multiple_proof_count += usize::from(probabilities.len() > 1);
        }
    }
    assert!(multiple_proof_count > 100, "{multiple_proof_count}");
}
