//! `docrule infer`.

mod fixtures;
mod sandbox;

use std::{collections::BTreeMap, fs};

use fixtures::{
    create_corpus_text, create_document, create_prediction, get_case_path, get_data_path,
    with_score,
};
use sandbox::{Sandbox, assert_contains};
use serde_json::{Value, json};

/// Maps each atom in the JSON `answers` to its probability.
fn collect_marginals(answers: &Value) -> BTreeMap<&str, f64> {
    let answers = answers.as_array().unwrap().iter();
    answers
        .map(|answer| {
            (
                answer["atom"].as_str().unwrap(),
                answer["probability"].as_f64().unwrap(),
            )
        })
        .collect()
}

#[test]
fn a_proof_is_a_tree_of_rules_and_facts() {
    const INFER: &str = "infer p.pl --facts f.tsv --explain";
    let program = "0.5::born_in(ann,lima).\n0.2::moved(ann).\n\
        0.8::lives_in(A,B) :- born_in(A,C), in(C,B), \\+moved(A).\nquery(lives_in(_,_)).";
    let sandbox = Sandbox::with_files(&[("p.pl", program), ("f.tsv", "lima\tin\tperu\t0.5\n")]);
    let expected = r"   16.00%  exact   lives_in(ann,peru)
    proof 1, 16.00%
      lives_in(ann,peru)  by  0.8::lives_in(A,B) :- born_in(A,C), in(C,B), \+moved(A).
      ├─ born_in(ann,lima)  50.00%, fact on line 1
      ├─ in(lima,peru)  50.00%, given fact
      └─ \+moved(ann)  80.00%
";
    assert_eq!(sandbox.run(INFER).stdout, expected);
    let answer = &sandbox.run_json(INFER)[0];
    assert_eq!(answer["exact"], true);
    assert_eq!(answer["error"], json!(0.0));
    assert_eq!(answer["proofs"][0]["root"]["premises"][2]["by"], "absent");
}

#[test]
fn every_format_that_mine_writes_is_a_program() {
    let graph: String = (0..40)
        .map(|index| format!("p{index}\tchild\tc{index}\nc{index}\tparent\tp{index}\n"))
        .collect();
    let sandbox =
        Sandbox::with_files(&[("g.tsv", &graph), ("f.csv", "ann,child,bo\nann,child,bo\n")]);
    for (format, expected_probability) in [
        ("json", 0.5),
        ("problog", 0.5),
        ("table", 0.5),
        // AnyBURL's format has counts, but no open-world weight.
        ("anyburl", 0.5 * (41.0 / 42.0)),
    ] {
        sandbox.run(&format!("mine g.tsv --format {format} -o rules"));
        let answers = sandbox.run_json("infer rules --facts f.csv --trust 0.5 --query parent(_,_)");
        let expected = BTreeMap::from([("parent(bo,ann)", expected_probability)]);
        assert_eq!(collect_marginals(&answers), expected, "{format}");
    }
}

#[test]
fn predictions_are_solved_by_document_and_written_as_predictions() {
    const INFER_WITH_CORPUS: &str = "infer r.pl --facts ann.json --corpus c.json";
    let program = "0.5::born_in(A,B) :- born_in(A,C), in(C,B).  person(A) :- entity_type(A,'PER').";
    let sandbox = Sandbox::with_files(&[("r.pl", program), ("c.json", &create_corpus_text())]);
    let mut predictions = vec![
        with_score(create_prediction("Ann", 0, "born_in", 1), 0.8),
        create_prediction("Ann", 1, "in", 2),
        json!({"title": "Ann", "h_idx": 2, "t_idx": 1, "r": "in", "score": 0.1, "accepted": false}),
    ];
    sandbox.write_json("ann.json", &predictions);
    predictions.push(create_prediction("Bo", 2, "in", 3));
    sandbox.write_json("p.json", &predictions);

    let answers = sandbox.run_json("infer r.pl --facts p.json --query born_in(0,_)");
    let expected = BTreeMap::from([("born_in(0,1)", 0.8), ("born_in(0,2)", 0.4)]);
    assert_eq!(collect_marginals(&answers), expected);
    assert_eq!(answers[1]["title"], "Ann");

    let named_answers = sandbox.run_json(INFER_WITH_CORPUS);
    let marginals = collect_marginals(&named_answers);
    assert_eq!(marginals["born_in('Ann','Peru')"], 0.4);
    assert_eq!(marginals["person('Ann')"], 1.0);
    assert_eq!(marginals.len(), 4);

    sandbox.assert_fails(&format!("{INFER_WITH_CORPUS} -o ann.json"), "is an input");
    sandbox.run(&format!("{INFER_WITH_CORPUS} -o out.json"));
    assert_eq!(sandbox.run_json("eval out.json --gold c.json")["f1"], 1.0);
    sandbox.assert_fails(
        "infer r.pl --facts p.json --corpus c.json",
        "such as \"Bo\"",
    );
}

#[test]
fn sampled_answers_and_undefined_predicates_are_reported() {
    let sandbox = Sandbox::with_files(&[("p.pl", "0.3::a.  query(a).  query(typo).")]);
    let output = sandbox.run("infer p.pl --exact-steps 0 --json");
    assert_contains(&output.stdout, "\"exact\":false");
    assert_contains(&output.stderr, "1 of 2 probabilities are sampled");
    assert_contains(&output.stderr, "never hold: typo/0");
}

#[test]
fn errors_in_a_program_are_reported_with_their_position() {
    for (program, expected_error) in [
        ("a.\nb :- a c.", "p.pl: line 2, column 8: expected `.`"),
        (
            "a.\n p(X) :- a.",
            "p.pl: `p(X) :- a.` (line 2, column 2) is unsafe: the variable X",
        ),
        ("a(1). b :- a(X), \\+a(Y).", "the variable Y"),
        ("a(1). b :- a(X), X \\= Y.", "the variable Y"),
        ("0.5::a :- \\+b. b :- a.", "b depends on its own negation"),
        ("a(1). evidence(a(X)).", "evidence cannot have variables"),
        (
            "0.5::a. b :- a.\nevidence(a).\nevidence(b,false).",
            "no world has `evidence(b,false)` (line 3, column 1) and `evidence(a,true)` (line 2",
        ),
        ("% nothing", "contains no clause"),
    ] {
        Sandbox::with_files(&[("p.pl", program)]).assert_fails("infer p.pl", expected_error);
    }
}

#[test]
#[ignore = "needs DOCRULE_DATA"]
fn marginals_match_problog() {
    let reference_text = fs::read_to_string(get_case_path("blp/expected.json")).unwrap();
    let marginals_by_case: BTreeMap<String, BTreeMap<String, f64>> =
        serde_json::from_str(&reference_text).unwrap();
    assert!(!marginals_by_case.is_empty());
    for (case_name, expected_marginals) in marginals_by_case {
        let program_path = get_case_path(&format!("blp/{case_name}.pl"));
        let answers = Sandbox::new().run_json(&["infer", &program_path]);
        let marginals = collect_marginals(&answers);
        assert!(
            marginals.keys().eq(expected_marginals.keys()),
            "{case_name}: {marginals:?}"
        );
        for (atom, expected) in expected_marginals {
            let actual = marginals[atom.as_str()];
            assert!(
                (actual - expected).abs() <= 1e-9,
                "{case_name} {atom}: {actual}"
            );
        }
    }
}

#[test]
#[ignore = "needs DOCRULE_DATA"]
fn every_dwie_marginal_is_within_one_percentage_point() {
    let sandbox = Sandbox::new();
    let train_path = get_data_path("dwie/train_annotated.json");
    sandbox.run(&["mine", &train_path, "--format", "json", "-o", "r.json"]);
    let predictions_path = get_data_path("predictions/dwie-dev-atlop.json");
    let mut arguments = vec![
        "infer",
        "r.json",
        "--facts",
        &predictions_path,
        "--trust",
        "0.8",
    ];
    let default_answers = sandbox.run_json(&arguments);
    arguments.extend(["--exact-steps", "0", "--seed", "1"]);
    let sampled_answers = sandbox.run_json(&arguments);

    let default_answers = default_answers.as_array().unwrap();
    let sampled_answers = sampled_answers.as_array().unwrap();
    let get_probability = |answer: &Value| answer["probability"].as_f64().unwrap();
    let get_error_bound = |answer: &Value| answer["error"].as_f64().unwrap();
    let mut exact_count = 0;
    for (answer, sampled_answer) in default_answers.iter().zip(sampled_answers) {
        assert_eq!(answer["atom"], sampled_answer["atom"]);
        let difference = (get_probability(answer) - get_probability(sampled_answer)).abs();
        let tolerance = get_error_bound(answer) + get_error_bound(sampled_answer);
        assert!(difference <= tolerance, "{answer} {sampled_answer}");
        assert!(get_error_bound(answer) <= 0.01, "{answer}");
        exact_count += usize::from(answer["exact"] == true);
    }
    assert!(exact_count > 1000, "{exact_count}");
}

#[test]
fn headers_and_separators_give_the_intended_fact() {
    for (table, ignored_columns) in [
        (
            "id,node1,relation,node2,source,conf\n1,\"a, b, c\",born,lima,wiki,0.2\n",
            "[\"id\", \"source\"]",
        ),
        (
            "head;label;tail;type;weight\na, b, c;born;lima;PER;0,2\n",
            "[\"type\"]",
        ),
        ("a, b, c|born|lima|0.2\n", ""),
    ] {
        let sandbox = Sandbox::with_files(&[("p.pl", "query(born(_,_))."), ("f.csv", table)]);
        let output = sandbox.run("infer p.pl --facts f.csv");
        assert_eq!(output.stdout.trim(), "20.00%  exact   born('a, b, c',lima)");
        assert_contains(&output.stderr, ignored_columns);
    }
}

#[test]
fn a_duplicate_title_is_rejected() {
    let sandbox = Sandbox::with_files(&[("r.pl", "a(A) :- born_in(A,_).")]);
    sandbox.write_json("c.json", &[create_document(), create_document()]);
    sandbox.write_json("p.json", &[create_prediction("Ann", 0, "born_in", 1)]);
    sandbox.assert_fails(
        "infer r.pl --facts p.json --corpus c.json",
        "two documents have the title",
    );
}

#[test]
fn a_variable_with_the_name_of_an_entity_is_reported() {
    let sandbox = Sandbox::with_files(&[
        ("p.pl", "spouse(A,B) :- spouse(B,A)."),
        ("typo.pl", "first_lady(A) :- spouse(Barack_Obama,A)."),
        ("f.tsv", "Barack_Obama\tspouse\tMichelle\nA\tspouse\tBo\n"),
    ]);
    let format_command = |query| format!("infer p.pl --facts f.tsv --query {query}");
    let expected_error = "Barack_Obama is read as a variable";
    sandbox.assert_fails(&format_command("spouse(Barack_Obama,_)"), expected_error);
    sandbox.assert_fails("infer typo.pl --facts f.tsv", expected_error);

    let output = sandbox.run(&format_command("spouse('Barack_Obama',A)"));
    assert_eq!(
        output.stdout.trim(),
        "100.00%  exact   spouse('Barack_Obama','Michelle')"
    );
    assert_eq!(output.stderr, "");
    let output = sandbox.run(&format_command("spouse(Who,_)"));
    assert_eq!(output.stdout.lines().count(), 4);
    assert_contains(&output.stderr, "Who is read as a variable");
}

#[test]
fn a_relation_may_have_the_name_of_a_builtin_and_occur_in_one_document_only() {
    let sandbox = Sandbox::with_files(&[
        ("member.pl", "0.5::in(A,B) :- member(B,A). query(in(_,_))."),
        ("succ.pl", "0.5::in(A,B) :- leads(A,C), succ(C,B)."),
    ]);
    let predictions = [
        create_prediction("first", 0, "leads", 1),
        create_prediction("second", 0, "member", 1),
    ];
    sandbox.write_json("p.json", &predictions);
    let answers = sandbox.run_json("infer member.pl --facts p.json");
    assert_eq!(
        collect_marginals(&answers),
        BTreeMap::from([("in(1,0)", 0.5)])
    );
    sandbox.assert_fails(
        "infer succ.pl --facts p.json",
        "predicate succ/2 is not supported",
    );
}
