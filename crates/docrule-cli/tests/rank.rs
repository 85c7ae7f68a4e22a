//! `docrule rank`.

mod fixtures;
mod sandbox;

use fixtures::get_data_path;
use sandbox::Sandbox;

const RANK: &str = "rank r.pl --train train.tsv --test test.tsv";

/// Creates a benchmark with one strong rule for the incorrect answer, lima, and two weaker rules
/// for the correct one, rome.
fn create_sandbox() -> Sandbox {
    let create_facts =
        |person| format!("{person}\tborn\tlima\n{person}\tworks\trome\n{person}\tvotes\trome\n");
    let rules = "0.7::lives(A,B) :- born(A,B). 0.6::lives(A,B) :- works(A,B). \
                 0.6::lives(A,B) :- votes(A,B).";
    Sandbox::with_files(&[
        ("r.pl", rules),
        ("train.tsv", &(create_facts("ann") + &create_facts("bo"))),
        ("valid.tsv", "ann\tlives\trome\n"),
        ("test.tsv", "bo\tlives\trome\n"),
        ("other.tsv", "bo\tlikes\trome\n"),
    ])
}

#[test]
fn the_aggregation_is_selected_on_the_filter_triples() {
    let sandbox = create_sandbox();
    let metrics = sandbox.run_json(&format!("{RANK} --filter valid.tsv"));
    for key in ["mrr", "hits_at_1", "hits_at_10"] {
        assert_eq!(metrics[key], 1.0, "{key}");
    }
    assert_eq!(metrics["aggregation"], "noisy-or of the best 2");
    let max_metrics = sandbox.run_json(&format!("{RANK} --filter valid.tsv --aggregation max"));
    assert_eq!(max_metrics["mrr"], 0.75);

    // With no filter, max is used, and ann ties with bo.
    let table = sandbox.run(RANK).stdout;
    assert!(
        table.starts_with("MRR       58.33%\n") && table.ends_with("by max\n"),
        "{table}"
    );
}

#[test]
fn invalid_arguments_are_reported() {
    let sandbox = create_sandbox();
    sandbox.assert_fails(
        "rank r.pl --train train.tsv --test other.tsv",
        "were the rules mined",
    );
    sandbox.assert_fails(
        &format!("{RANK} --best 2"),
        "--best needs --aggregation noisy-or",
    );
}

#[test]
#[ignore = "needs DOCRULE_DATA"]
fn mined_rules_predict_kinship() {
    let train_path = get_data_path("family/facts.txt");
    let test_path = get_data_path("family/valid.txt");
    let sandbox = Sandbox::new();
    let mut mine_arguments = vec!["mine", &train_path];
    mine_arguments.extend("--learner confidence --k 0.1 --format anyburl -o r".split(' '));
    sandbox.run(&mine_arguments);
    let metrics = sandbox.run_json(&["rank", "r", "--train", &train_path, "--test", &test_path]);
    assert!(metrics["hits_at_10"].as_f64().unwrap() > 0.9, "{metrics}");
}

#[test]
fn a_test_triple_with_probability_zero_is_not_a_query() {
    let sandbox = create_sandbox();
    let expected = sandbox.run_json(RANK);
    assert!(expected["mrr"].as_f64().unwrap() > 0.0);
    sandbox.write_file("test.tsv", "bo\tlives\trome\t1\nbo\tlives\tlima\t0\n");
    assert_eq!(sandbox.run_json(RANK), expected);
}
