//! Compares the samplers with exact inference, which enumeration.rs verifies.

mod common;

use std::fmt::Write;

use common::infer_from_text;
use docrule_blp::{Error, InferenceMethod, Options};
use rand::{RngExt, SeedableRng, seq::index};
use rand_chacha::ChaCha8Rng;

/// The edges of a ladder graph with 8 nodes.
const LADDER_EDGES: [(u32, u32); 10] = [
    (0, 1),
    (0, 2),
    (1, 3),
    (2, 3),
    (2, 4),
    (3, 5),
    (4, 5),
    (4, 6),
    (5, 7),
    (6, 7),
];

/// Returns options that disable exact inference.
fn create_sampling_options(max_error: f64, confidence: f64, seed: u64) -> Options {
    Options {
        max_exact_steps: 0,
        max_sampling_steps: 10_000_000,
        max_error,
        confidence,
        seed,
        ..Options::default()
    }
}

/// Returns a program in which `r(N)` is reachability from node 0, followed by `statements`. The
/// uncertain `edges` are undirected, so the ground program has many cycles.
fn build_reachability_program(
    edges: &[(u32, u32)],
    edge_probability: f64,
    statements: &str,
) -> String {
    let facts: String = edges
        .iter()
        .map(|(source, target)| format!("{edge_probability}::link({source},{target}). "))
        .collect();
    let rules = "r(0). 0.9::r(B) :- r(A), link(A,B). 0.8::r(A) :- r(B), link(A,B).";
    format!("{facts} {rules} {statements}")
}

/// Returns in how many of `run_count` runs some marginal is outside its bound, at confidence 0.9.
fn count_bound_violations(
    text: &str,
    method: InferenceMethod,
    max_error: f64,
    run_count: u64,
) -> usize {
    let exact_answers = infer_from_text(text, &Options::default()).unwrap();
    assert!(
        exact_answers
            .iter()
            .all(|answer| answer.method == InferenceMethod::Exact)
    );
    let violates_bound = |&seed: &u64| {
        let options = create_sampling_options(max_error, 0.9, seed);
        let answers = infer_from_text(text, &options).unwrap();
        assert_eq!(answers.len(), exact_answers.len());
        assert!(
            answers.iter().any(|answer| answer.method == method),
            "{answers:?}"
        );
        assert!(
            answers.iter().all(|answer| answer.error_bound <= max_error),
            "{answers:?}"
        );
        answers.iter().zip(&exact_answers).any(|(sampled, exact)| {
            (sampled.probability - exact.probability).abs() > sampled.error_bound + 1e-12
        })
    };
    (0..run_count).filter(violates_bound).count()
}

#[test]
fn rejection_sampling_bounds_reach_their_confidence_level() {
    for statements in [
        "query(r(5)).",
        "query(r(_)).",
        "evidence(r(7)). evidence(\\+r(3)). query(r(_)).",
    ] {
        let text = build_reachability_program(&LADDER_EDGES, 0.7, statements);
        let violation_count = count_bound_violations(&text, InferenceMethod::Sampling, 0.05, 300);
        assert!(
            violation_count <= 30,
            "{statements}: {violation_count} of 300"
        );
    }
}

#[test]
fn importance_sampling_bounds_reach_their_confidence_level() {
    for evidence in [
        "evidence(r(7)).",
        "evidence(r(7)). far :- \\+r(3), \\+r(1). evidence(\\+far).",
    ] {
        let statements = format!("{evidence} 0.5::alarm :- r(4). query(alarm). query(r(_)).");
        let text = build_reachability_program(&LADDER_EDGES, 0.003, &statements);
        let violation_count =
            count_bound_violations(&text, InferenceMethod::ImportanceSampling, 0.05, 40);
        assert!(violation_count <= 4, "{evidence}: {violation_count} of 40");
    }
}

#[test]
fn importance_sampling_covers_every_rare_explanation() {
    let text = "1e-9::a. 3e-9::b. 0.001::c(1). 0.001::c(2). 0.004::c(3).
        seen :- a. seen :- b. seen :- c(1), c(2), c(3).
        evidence(seen). query(a). query(b). query(c(1)).";
    let answers = infer_from_text(text, &create_sampling_options(0.01, 0.99, 0)).unwrap();
    assert_eq!(answers.len(), 3);
    for (answer, expected) in answers.iter().zip([0.125, 0.375, 0.5005]) {
        assert_eq!(answer.method, InferenceMethod::ImportanceSampling);
        assert!((answer.probability - expected).abs() < 0.01, "{answer:?}");
    }
}

/// Evidence that is a random 3-SAT formula has dead ends that lookahead does not detect.
#[test]
fn nogood_learning_handles_3sat_evidence() {
    const VARIABLE_COUNT: usize = 14;
    const CLAUSE_COUNT: usize = 62;
    let mut rng = ChaCha8Rng::seed_from_u64(5);
    let mut importance_sampled_count = 0;
    let mut impossible_count = 0;
    for _ in 0..16 {
        let mut text: String = (0..VARIABLE_COUNT)
            .map(|variable| format!("0.01::x({variable}). "))
            .collect();
        for clause in 0..CLAUSE_COUNT {
            for variable in index::sample(&mut rng, VARIABLE_COUNT, 3) {
                let sign = if rng.random() { "" } else { r"\+" };
                write!(text, "c({clause}) :- {sign}x({variable}). ").unwrap();
            }
            write!(text, "evidence(c({clause})). query(x(_)). ").unwrap();
        }
        let exact_result = infer_from_text(&text, &Options::default());
        let sampled_result = infer_from_text(&text, &create_sampling_options(0.04, 0.99, 0));
        match (exact_result, sampled_result) {
            (Ok(exact_answers), Ok(sampled_answers)) => {
                assert_eq!(sampled_answers.len(), exact_answers.len());
                importance_sampled_count +=
                    usize::from(sampled_answers[0].method == InferenceMethod::ImportanceSampling);
                for (sampled, exact) in sampled_answers.iter().zip(exact_answers) {
                    let error = (sampled.probability - exact.probability).abs();
                    assert!(
                        error <= sampled.error_bound && sampled.error_bound <= 0.04,
                        "{sampled:?} {exact:?}"
                    );
                }
            }
            (Err(Error::ImpossibleEvidence { .. }), Err(Error::ImpossibleEvidence { .. })) => {
                impossible_count += 1;
            }
            results => panic!("{text}\n{results:?}"),
        }
    }
    assert!(importance_sampled_count >= 5, "{importance_sampled_count}");
    assert!(impossible_count >= 2, "{impossible_count}");
}

#[test]
fn answers_depend_on_the_seed_and_not_on_the_thread_count() {
    for (edge_probability, evidence) in [(0.7, ""), (0.003, "evidence(r(7)).")] {
        let text = build_reachability_program(&LADDER_EDGES, edge_probability, evidence);
        let run_inference = |thread_count, seed| {
            let pool = rayon::ThreadPoolBuilder::new()
                .num_threads(thread_count)
                .build()
                .unwrap();
            let options = create_sampling_options(0.03, 0.99, seed);
            pool.install(|| infer_from_text(&text, &options).unwrap())
        };
        assert_eq!(run_inference(1, 7), run_inference(5, 7));
        assert_ne!(run_inference(1, 7), run_inference(1, 8));
    }
}

#[test]
fn intractable_cycle_is_sampled_and_its_ancestors_stay_exact() {
    let complete_graph: Vec<_> = (0..14)
        .flat_map(|source| (0..source).map(move |target| (source, target)))
        .collect();
    let statements = "0.5::near :- link(1,0). query(near). query(r(13)).";
    let text = build_reachability_program(&complete_graph, 0.2, statements);
    let options = Options {
        max_exact_steps: 20_000,
        ..Options::default()
    };
    let [acyclic, cyclic] = &infer_from_text(&text, &options).unwrap()[..] else {
        panic!("expected two answers")
    };
    assert_eq!(acyclic.method, InferenceMethod::Exact);
    assert_eq!(acyclic.probability, 0.1);
    assert_eq!(cyclic.method, InferenceMethod::Sampling);
    assert!(cyclic.error_bound <= 0.01, "{cyclic:?}");

    let low_budget_options = Options {
        max_sampling_steps: 1,
        ..options
    };
    let low_budget = &infer_from_text(&text, &low_budget_options).unwrap()[1];
    assert!(low_budget.error_bound > 0.01, "{low_budget:?}");
    assert!((low_budget.probability - cyclic.probability).abs() < low_budget.error_bound);
}

#[test]
fn evidence_that_no_sample_satisfies_is_an_error() {
    let options = Options {
        max_sampling_steps: 100,
        ..create_sampling_options(0.01, 0.99, 0)
    };
    let text = build_reachability_program(&LADDER_EDGES, 0.003, "evidence(r(7)).");
    let result = infer_from_text(&text, &options);
    assert!(
        matches!(result, Err(Error::EvidenceNotSatisfied { .. })),
        "{result:?}"
    );
}
