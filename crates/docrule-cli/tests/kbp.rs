//! `docrule kbp`.

mod fixtures;
mod sandbox;

use std::fs;

use fixtures::{get_case_path, get_data_path};
use sandbox::{Sandbox, assert_contains};
use serde_json::{Map, Value};

const RESPONSE: &str = "Q1\tper:stateorprovince_of_birth\tme\tD1\tTexas\t20-24\t0-2\t0-25\t1.0
Q1\tper:country_of_birth\tme\tNIL\n";
const ANSWER_KEY: &str =
    "1\tQ1:per:stateorprovince_of_birth\tD1\tTexas\t20-24\t0-2\t0-25\tC\tC\tC\tC\t1
2\tQ1:per:country_of_birth\tD2\tUnited States\t5-17\t0-2\t0-18\tC\tC\tC\tC\t2
3\tQ1:per:age\tD2\t44\t20-21\t0-2\t0-22\tC\tC\tC\tC\t3
4\tQ1:per:title\tD2\tpoet\t24-27\t0-2\t0-28\tC\tC\tC\tC\t4\n";

fn create_sandbox() -> Sandbox {
    Sandbox::with_files(&[("in.tsv", RESPONSE), ("key.tsv", ANSWER_KEY)])
}

#[test]
fn fitted_weights_add_the_correct_inference_with_its_premise_as_provenance() {
    const MERGE: &str = "kbp merge in.tsv --weights w.json --explain proofs.txt";
    const SCORE: &str = "kbp score out.tsv --key key.tsv";
    let sandbox = create_sandbox();
    sandbox.run("kbp fit in.tsv --key key.tsv -o w.json");
    let merged_response = sandbox.run(MERGE).stdout;
    let expected_prefix = RESPONSE.replace("NIL", "D1\tUnited States\t20-24\t0-2\t0-25\t0.6667");
    assert!(
        merged_response.starts_with(&expected_prefix),
        "{merged_response}"
    );
    assert_contains(
        &sandbox.read_file("proofs.txt"),
        "'gpe:country'('Texas','United States')",
    );

    sandbox.run(&format!("{MERGE} -o out.tsv"));
    assert_eq!(sandbox.run_json(SCORE)["recall"], 0.25);
    assert_eq!(
        sandbox.run_json(&format!("{SCORE} --anydoc"))["recall"],
        0.5
    );
}

#[test]
#[cfg(feature = "neural")]
fn a_model_with_a_custom_mapping_answers_a_query() {
    const FILL: &str = "kbp fill model queries.xml texts --files .";
    // A model this small predicts only city_in reliably, so cities are mapped to organizations.
    let mapping = r#"
        types = { city = ["organization"], country = ["country"] }
        slots = { "org:country_of_headquarters" = ["city_in"] }"#;
    let queries = "<all><query id='Q'><name>Kelby</name><enttype>ORG</enttype></query></all>";
    let sandbox = Sandbox::with_files(&[
        ("relations.toml", mapping),
        ("queries.xml", queries),
        ("texts/a.txt", "Hollin lies in Sudoria."),
        ("texts/b.txt", "Kelby lies in Westmark."),
    ]);
    fixtures::write_synthetic_splits(&sandbox.path("."), 120);
    sandbox.run(
        "train --train train.json --dev dev.json -o model --recipe tiny --epochs 4 \
         --set scratch.width=32 --set mentions.epochs=2",
    );

    let output = sandbox.run(FILL);
    for expected_row in [
        "Q\torg:country_of_headquarters\tdocrule\tb\tWestmark\t14-21\t0-4\t0-22\t0.",
        "Q\torg:website\tdocrule\tNIL\n",
    ] {
        assert_contains(&output.stdout, expected_row);
    }
    assert_contains(&output.stderr, "inferences are added only with --weights");

    sandbox.write_file(
        "rules.pl",
        "0.9::'org:member_of'(A,B) :- 'org:country_of_headquarters'(A,B).",
    );
    let inferred_row = "org:member_of\tdocrule\tb\tWestmark";
    sandbox::assert_not_contains(&sandbox.run(FILL).stdout, inferred_row);
    assert_contains(
        &sandbox.run(&format!("{FILL} --policy cautious")).stdout,
        inferred_row,
    );

    sandbox.assert_fails(&format!("{FILL} -o rules.pl"), "is an input");
    sandbox.assert_fails(&format!("{FILL} -o texts/a.txt"), "is an input");
    sandbox.assert_fails(
        "kbp fill model queries.xml texts",
        "none of the entity types",
    );
}

#[test]
fn no_output_overwrites_a_setup_file() {
    let sandbox = create_sandbox();
    sandbox.run("kbp files setup");
    for subcommand in [
        "merge in.tsv -o setup/rules.pl",
        "merge in.tsv --explain setup/slots.toml",
        "fit in.tsv --key key.tsv -o setup/places.toml",
        "learn in.tsv -o setup/dbpedia.toml",
    ] {
        sandbox.assert_fails(&format!("kbp {subcommand} --files setup"), "is an input");
    }
}

#[test]
fn invalid_arguments_are_reported() {
    let sandbox = create_sandbox();
    sandbox.write_file("g.tsv", "a\tlikes\tb\n");
    for (command, expected_error) in [
        ("kbp score key.tsv --key in.tsv", "key.tsv:1: "),
        ("kbp score in.tsv --key in.tsv", "a key has 12 columns"),
        ("kbp merge in.tsv -o in.tsv", "is an input"),
        (
            "kbp merge in.tsv --weights key.tsv",
            "not a file of weights",
        ),
        ("kbp merge in.tsv --files .", "has none of slots.toml"),
        ("kbp learn g.tsv", "no triple maps to a slot"),
    ] {
        sandbox.assert_fails(command, expected_error);
    }
}

#[test]
#[ignore = "needs DOCRULE_DATA and DOCRULE_CASES"]
fn scores_match_the_nist_scorer() {
    let reference_text = fs::read_to_string(get_case_path("scores.json")).unwrap();
    let mut reference_scores: Map<String, Value> = serde_json::from_str(&reference_text).unwrap();
    reference_scores.retain(|case_name, _| case_name.starts_with("kbp2013/"));
    assert_eq!(reference_scores.len(), 8);
    let key_path = get_data_path("kbp2013/key.tsv");
    let slots_path = get_data_path("kbp2013/slots.txt");
    for (case_name, expected) in reference_scores {
        // A case's name is the path of its response, followed by flags.
        let mut case_arguments = case_name.split(' ');
        let response_path = get_data_path(case_arguments.next().unwrap());
        let mut arguments = vec!["kbp", "score", &response_path];
        arguments.extend(["--key", &key_path, "--slots", &slots_path]);
        arguments.extend(case_arguments);
        let actual = Sandbox::new().run_json(&arguments);
        for metric in ["precision", "recall", "f1"] {
            let difference = actual[metric].as_f64().unwrap() - expected[metric].as_f64().unwrap();
            assert!(
                difference.abs() <= 5e-5,
                "{case_name}: {metric} differs by {difference}"
            );
        }
    }
}

#[test]
fn a_query_that_exceeds_the_grounding_limit_is_reported_and_the_others_are_merged() {
    let create_row = |index: usize| {
        format!("Q0\tper:siblings\tme\tD{index}\tAnn{index} Lee{index}\t1-5\t7-9\t1-20\t0.9\n")
    };
    let sibling_rows: String = (0..100).map(create_row).collect();
    let rule = "0.5::'per:other_family'(A,B) :- 'per:siblings'(A,B), 'per:siblings'(A,C), \
                'per:siblings'(A,D), 'per:siblings'(A,E).";
    let sandbox = Sandbox::with_files(&[("in.tsv", &(sibling_rows + RESPONSE)), ("rule.pl", rule)]);
    let output = sandbox.run("kbp merge in.tsv --rules rule.pl");
    assert_contains(
        &output.stderr,
        "query \"Q0\": inference from its 100 premises",
    );
    let skipped_query_rows = output.stdout.lines().filter(|row| row.starts_with("Q0\t"));
    assert_eq!(skipped_query_rows.count(), 100);
    assert_contains(
        &output.stdout,
        "Q1\tper:country_of_birth\tme\tD1\tUnited States",
    );
}
