//! `docrule mine`.

mod fixtures;
mod sandbox;

use fixtures::{create_corpus_text, get_data_path};
use sandbox::{Sandbox, assert_contains, assert_not_contains};
use serde_json::{Value, json};

/// Creates a graph `g.tsv` in which 30 of 31 people live where they were born. The last has no
/// `lives in` fact, and a duplicate `born_in` fact.
fn create_sandbox() -> Sandbox {
    let rows: String = (0..30)
        .map(|index| format!("p{index}\tborn_in\tc{index}\np{index}\tlives in\tc{index}\n"))
        .collect();
    let graph = format!("head\trelation\ttail\n{rows}zoe\tborn_in\tperu\nzoe\tborn_in\tperu\n");
    let user_rules = "born_in(A,B) :- 'lives in'(A,B).\n0.4::born_in(A,B) :- typo(A,B).\n\
                      old(A) :- born_in(A,_).";
    Sandbox::with_files(&[
        ("g.tsv", &graph),
        ("user.pl", user_rules),
        ("c.json", &create_corpus_text()),
    ])
}

fn parse_rules(json: &str) -> Vec<Value> {
    let rule_set: Value = json.parse().unwrap();
    rule_set["rules"].as_array().unwrap().clone()
}

#[test]
fn json_has_every_metric_and_stderr_has_every_threshold() {
    let arguments = [
        "mine", "g.tsv", "--k", "0.8", "--format", "json", "--head", "lives in",
    ];
    let output = create_sandbox().run(&arguments);
    let [forward_rule, reverse_rule] = &parse_rules(&output.stdout)[..] else {
        panic!("{}", output.stdout)
    };
    let expected_fields = json!({
        "body": ["born_in"], "direction": "forward", "support": 30, "total": 31,
        "confidence": 30.0 / 31.0, "head_coverage": 1.0, "open_world": 1.0, "weight": 1.0,
    });
    for (key, expected) in expected_fields.as_object().unwrap() {
        assert_eq!(&forward_rule[key], expected, "{key}");
    }
    let expected_fitness = 1.0 - 0.8f64.powi(31);
    assert!((reverse_rule["fitness"].as_f64().unwrap() - expected_fitness).abs() < 1e-12);
    for expected in [
        "k = 0.8",
        "eta = 0.9",
        "min_support = 1",
        "header or comment: line 1",
        "merged: 1",
    ] {
        assert_contains(&output.stderr, expected);
    }
}

#[test]
fn every_output_format_can_be_read_back() {
    let sandbox = create_sandbox();
    for (format, expected_count) in [("json", 4), ("table", 4), ("problog", 2)] {
        let stderr = sandbox
            .run(&format!("mine g.tsv --k 0.8 --format {format} -o r"))
            .stderr;
        assert_eq!(
            stderr.contains("omitted 2 rules"),
            expected_count == 2,
            "{stderr}"
        );
        let output = sandbox.run("mine g.tsv --weigh r --format json");
        assert_eq!(parse_rules(&output.stdout).len(), expected_count);
    }
    // A name in AnyBURL's format cannot contain a space.
    let output = sandbox.run("mine g.tsv --k 0.8 --format anyburl");
    assert_eq!(output.stdout, "");
    assert_contains(&output.stderr, "omitted 4 rules");
}

#[test]
fn examples_follow_their_rule() {
    let sandbox = create_sandbox();
    sandbox.run("mine g.tsv --k 0.8 --examples 1 -o r.txt");
    let expected = "lives in(A,B) <= born_in(A,B)\n  + born_in(p0, c0), and lives in(p0, c0)\n  \
                    - born_in(zoe, peru), but not lives in(zoe, peru)\n";
    assert_contains(&sandbox.read_file("r.txt"), expected);
    let table = sandbox.run("mine g.tsv --weigh r.txt").stdout;
    assert_eq!(table.lines().count(), 5);
}

#[test]
fn user_rules_get_weights_and_unusable_ones_are_reported() {
    let sandbox = create_sandbox();
    let output = sandbox.run("mine g.tsv --learner online --add user.pl -o r.pl");
    assert_eq!(
        sandbox.read_file("r.pl"),
        "1::born_in(A,B) :- 'lives in'(A,B), A \\= B.\n0.4::born_in(A,B) :- typo(A,B), A \\= B.\n\
         1::'lives in'(A,B) :- born_in(A,B), A \\= B.\n"
    );
    assert_contains(&output.stderr, "user.pl: line 3");
    assert_contains(&output.stderr, "never apply");
}

#[test]
fn invalid_arguments_are_reported() {
    let sandbox = create_sandbox();
    sandbox.assert_fails("mine g.tsv --eta 90", "eta is 90");
    sandbox.assert_fails("mine g.tsv --typed", "typed rules need a corpus");
    sandbox.assert_fails("mine c.json --constants", "need triples");
    sandbox.assert_fails("mine g.tsv --head born", "no relation `born`");
    sandbox.assert_fails("mine g.tsv -o ./g.tsv", "is an input");
    sandbox.assert_fails("mine missing.tsv", "cannot read missing.tsv");
    assert_contains(&sandbox.run("mine c.json").stderr, "hint: for weaker rules");
}

#[test]
#[ignore = "needs DOCRULE_DATA"]
fn dwie_yields_one_hundred_rules() {
    let train_path = get_data_path("dwie/train_annotated.json");
    let output = Sandbox::new().run(&["mine", &train_path, "--format", "json"]);
    assert_eq!(parse_rules(&output.stdout).len(), 100);
    assert_contains(&output.stderr, "78 forward and 22 reverse rules");
}

#[test]
fn no_option_is_silently_ignored() {
    let sandbox = Sandbox::with_files(&[("g.tsv", "a\tr\tb\nb\ts\ta\n")]);
    let output = sandbox.run("mine g.tsv --learner confidence --eta 0.1 -o r.pl.gz");
    assert_contains(&output.stderr, "--eta has no effect");
    assert_not_contains(&output.stderr, "--batch-size");
    let rules = docrule_data::read_text(&sandbox.path("r.pl.gz")).unwrap();
    assert_contains(&rules, ":-");
    sandbox.run_with_exit_code("mine g.tsv --weigh r.pl.gz --typed", 2);
}
