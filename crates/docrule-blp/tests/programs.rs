//! Large, deep and edge-case programs whose answers have a closed form.

mod common;

use common::infer_from_text;
use docrule_blp::{Error, Facts, InferenceMethod, Options, Program, StepKind};

/// Asserts that the program in `text` has one answer, which is exact and equals `expected`.
#[track_caller]
fn assert_exact_marginal(text: &str, expected: f64) {
    let answers = infer_from_text(text, &Options::default()).unwrap();
    let [answer] = &answers[..] else {
        panic!("expected one answer, got {answers:?}")
    };
    assert_eq!(answer.method, InferenceMethod::Exact);
    assert!(
        (answer.probability - expected).abs() < 1e-9,
        "expected {expected}, got {answer:?}"
    );
}

fn generate_statements(count: i32, format_statement: impl Fn(i32) -> String) -> String {
    (0..count).map(format_statement).collect()
}

#[test]
fn long_chains_and_wide_gates_are_exact() {
    let links = generate_statements(20_000, |node| {
        format!("0.9999::link({node},{}). ", node + 1)
    });
    let chain = format!("{links} r(0). 0.9999::r(B) :- link(A,B), r(A). query(r(20000)).");
    assert_exact_marginal(&chain, 0.9999f64.powi(40_000));
    let gate = format!("{links} 0.0001::any :- link(_,_). query(any).");
    assert_exact_marginal(&gate, 1.0 - (1.0f64 - 0.9999 * 0.0001).powi(20_000));
}

#[test]
fn thousands_of_observations_do_not_underflow() {
    let evidence = generate_statements(2001, |index| {
        format!("n({index}). evidence(f({index}),{}). ", index % 2 == 0)
    });
    let rules = r"0.5::c. 0.6::f(X) :- c, n(X). 0.4::f(X) :- \+c, n(X). query(c).";
    assert_exact_marginal(&format!("{evidence} {rules}"), 0.6);
}

#[test]
fn hidden_markov_model_matches_the_forward_algorithm() {
    let get_observation = |time: i32| time % 3 != 0;
    let transitions = generate_statements(60, |time| {
        let next_time = time + 1;
        let observation = get_observation(time);
        format!("t({time},{next_time}). evidence(o({next_time}),{observation}). ")
    });
    let rules = r"0.5::s(0). 0.9::s(B) :- t(A,B), s(A). 0.2::s(B) :- t(A,B), \+s(A).
        0.8::o(A) :- s(A). 0.1::o(B) :- t(_,B), \+s(B). query(s(60)).";
    let expected = (0..60).fold(0.5, |posterior: f64, time| {
        let prior = 0.9 * posterior + 0.2 * (1.0 - posterior);
        let joint_if_true = prior * if get_observation(time) { 0.8 } else { 0.2 };
        let joint_if_false = (1.0 - prior) * if get_observation(time) { 0.1 } else { 0.9 };
        joint_if_true / (joint_if_true + joint_if_false)
    });
    assert_exact_marginal(&format!("{transitions} {rules}"), expected);
}

#[test]
fn negation_only_has_to_be_locally_stratified() {
    assert_exact_marginal(
        r"0.5::move(a,b). 0.4::move(b,c). win(A) :- move(A,B), \+win(B). query(win(a)).",
        0.3,
    );
    assert_exact_marginal("0.3::a :- true. a :- fail. query(a).", 0.3);
}

#[test]
fn grounding_is_goal_directed_and_limited() {
    let facts = generate_statements(300, |index| format!("n({index}). "));
    let options = Options {
        ground_limit: 1000,
        ..Options::default()
    };
    let run_query = |statements: &str| {
        let text = format!("{facts} 0.5::q(A,B,C) :- n(A), n(B), n(C). {statements}");
        infer_from_text(&text, &options)
    };
    assert_eq!(run_query("query(q(1,_,2)).").unwrap().len(), 300);
    let result = run_query("query(q(1,_,_)).");
    assert!(
        matches!(
            result,
            Err(Error::GroundingLimitExceeded { limit: 1000, .. })
        ),
        "{result:?}"
    );
    // This join produces no clause, so only the step limit can stop it.
    let result = run_query(r"z :- n(A), n(B), n(C), C \= C. query(z).");
    assert!(
        matches!(result, Err(Error::GroundingLimitExceeded { .. })),
        "{result:?}"
    );
}

#[test]
fn proof_counts_a_shared_premise_once_and_references_given_facts() {
    let text = "q :- a, b. a :- s. b :- s. 0.6::a. 0.6::b. a :- q. query(q).";
    let mut facts = Facts::default();
    facts.add("other", &["x"], 1.0).unwrap();
    let fact_index = facts.add("s", &[], 0.5).unwrap();
    let options = Options {
        proofs: 9,
        ..Options::default()
    };
    let program = Program::parse(text).unwrap();
    let answers = program.infer(&facts, &options).unwrap();
    let proofs = &answers[0].proofs;
    let probabilities: Vec<_> = proofs.iter().map(|proof| proof.probability).collect();
    assert_eq!(probabilities, [0.5, 0.36, 0.3, 0.3]);
    let leaf_kinds: Vec<_> = proofs[0]
        .root
        .premises
        .iter()
        .map(|step| &step.premises[0].kind)
        .collect();
    assert_eq!(
        leaf_kinds,
        [
            &StepKind::GivenFact { fact_index },
            &StepKind::AlreadyProved
        ]
    );
}

#[test]
fn proofs_do_not_contradict_the_evidence() {
    let text = "0.9::a. 0.1::b. q :- a. q :- b. evidence(a,false). query(q).";
    let options = Options {
        proofs: 3,
        ..Options::default()
    };
    let answers = infer_from_text(text, &options).unwrap();
    assert_eq!(answers[0].proofs.len(), 1);
    assert_eq!(answers[0].proofs[0].probability, 0.1);
}
