//! Inference, merging, weight fitting and rule learning, on small cases with known results.

mod common;

use std::path::PathBuf;

use common::{TempFile, create_key, create_response};
use docrule_data::Triples;
use docrule_kbp::{
    AnswerKey, Inference, MatchingOptions, Policy, Query, Reasoner, Response, RuleCounts,
    RuleWeights, Setup, SlotList, default_learning_options, learn_rules, merge,
};
use docrule_rules::problog;

fn infer_with_rules(rules: &str, response: &Response, setup: &Setup) -> Vec<Inference> {
    let reasoner = Reasoner::new(setup, problog::parse(rules).unwrap().clauses).unwrap();
    reasoner.infer(response, &[]).unwrap()
}

/// Returns the filler, or `NIL`, of each row of `response` for `slot`.
fn collect_fillers<'a>(response: &'a Response, slot: &str) -> Vec<&'a str> {
    response
        .rows
        .iter()
        .filter(|row| row.slot == slot)
        .map(|row| row.fill.as_ref().map_or("NIL", |fill| &fill.filler))
        .collect()
}

#[test]
fn place_of_death_requires_an_extracted_death_slot() {
    let setup = Setup::built_in();
    let rules = "0.6::'per:city_of_death'(A,B) :- 'per:city_of_birth'(A,B).
                 'per:cities_of_residence'(A,B) :- 'per:city_of_death'(A,B).";
    let rows = [
        ("living", "per:city_of_birth", "Lima", 0.5),
        ("living", "per:date_of_death", "NIL", 1.0),
        ("dead", "per:city_of_birth", "Cusco", 0.5),
        ("dead", "per:cause_of_death", "cancer", 0.9),
    ];
    let response = create_response(&rows, &setup);
    let inferences = infer_with_rules(rules, &response, &setup);
    let actual: Vec<_> = inferences
        .iter()
        .map(|inference| {
            (
                &*inference.query_id,
                &*inference.slot,
                inference.fill.confidence,
            )
        })
        .collect();
    let expected = [
        ("dead", "per:cities_of_residence", 0.3),
        ("dead", "per:city_of_death", 0.3),
    ];
    assert_eq!(actual, expected);
    let birth_fill = response.rows[2].fill.as_ref().unwrap();
    assert_eq!(inferences[1].fill.provenance, birth_fill.provenance);

    let clauses = problog::parse(rules).unwrap().clauses;
    let unguarded_reasoner = Reasoner::new_unguarded(&setup, clauses).unwrap();
    assert_eq!(unguarded_reasoner.infer(&response, &[]).unwrap().len(), 4);
}

#[test]
fn each_policy_resolves_conflicts_in_a_single_valued_slot() {
    const RESIDENCE: &str = "per:cities_of_residence";
    const BIRTH: &str = "per:city_of_birth";
    let setup = Setup::built_in();
    let rules = "0.8::'per:city_of_birth'(A,B) :- 'per:cities_of_residence'(A,B).";
    let rows = [
        ("confident", BIRTH, "Rome", 0.9),
        ("confident", RESIDENCE, "Lima", 1.0),
        ("confident", RESIDENCE, "Kiev", 0.5),
        ("uncertain", BIRTH, "Oslo", 0.2),
        ("uncertain", RESIDENCE, "Bern", 1.0),
        ("empty", BIRTH, "NIL", 1.0),
        ("empty", RESIDENCE, "Riga", 1.0),
        ("weak", BIRTH, "NIL", 1.0),
        ("weak", RESIDENCE, "Graz", 0.1),
    ];
    let response = create_response(&rows, &setup);
    let inferences = infer_with_rules(rules, &response, &setup);
    for (policy, expected_fillers, expected_replaced_count) in [
        (Policy::ExtractionsOnly, ["Rome", "Oslo", "NIL", "NIL"], 0),
        (
            Policy::PreferInferences,
            ["Lima", "Bern", "Riga", "Graz"],
            2,
        ),
        (
            Policy::PreferConfidence,
            ["Rome", "Bern", "Riga", "Graz"],
            1,
        ),
        (Policy::default(), ["Rome", "Oslo", "Riga", "NIL"], 0),
    ] {
        let merged = merge(&response, &inferences, &policy, &setup);
        assert_eq!(collect_fillers(&merged.response, BIRTH), expected_fillers);
        assert_eq!(merged.replaced_count, expected_replaced_count);
    }
}

#[test]
fn background_facts_and_named_queries_add_answers_without_duplicates() {
    let setup = Setup::built_in();
    let rows = [
        ("Q1", "per:statesorprovinces_of_residence", "Texas", 1.0),
        ("Q1", "per:countries_of_residence", "U.S.", 1.0),
        ("Q1", "per:city_of_birth", "Cusco", 1.0),
        ("Q1", "per:origin", "Peru", 1.0),
        ("Q2", "org:top_members_employees", "Ann Lee", 1.0),
    ];
    let response = create_response(&rows, &setup);
    let graph = Triples::from_iter([["Cusco_(city)", "country", "Peru"]]);
    let reasoner = Reasoner::new(&setup, setup.rules.clone())
        .unwrap()
        .with_background(&setup.dbpedia_mapping.map_triples(&graph, &setup));
    let create_query = |id: &str, name: &str, entity_type: &str| Query {
        id: id.into(),
        name: name.into(),
        entity_type: entity_type.into(),
        document_id: None,
        ignored_slots: vec!["per:cities_of_residence".into()],
    };
    let queries = [
        create_query("Q1", "Ann Lee", "PER"),
        create_query("Q2", "Acme", "ORG"),
    ];
    let inferences = reasoner.infer(&response, &queries).unwrap();
    let merged = merge(&response, &inferences, &Policy::default(), &setup).response;
    assert_eq!(collect_fillers(&merged, "per:country_of_birth"), ["Peru"]);
    assert_eq!(
        collect_fillers(&merged, "per:countries_of_residence"),
        ["U.S.", "Peru"]
    );
    assert_eq!(collect_fillers(&merged, "per:origin"), ["Peru"]);
    assert_eq!(
        collect_fillers(&merged, "per:employee_or_member_of"),
        ["Acme"]
    );
    assert!(collect_fillers(&merged, "per:cities_of_residence").is_empty());
}

#[test]
fn queries_that_share_a_filler_are_grounded_separately() {
    let setup = Setup::built_in();
    let query_ids: Vec<_> = (0..300).map(|index| format!("Q{index}")).collect();
    let mut rows = Vec::new();
    for query_id in &query_ids {
        rows.push((query_id.as_str(), "per:parents", "Ann", 0.9));
        rows.push((query_id.as_str(), "per:origin", "Peruvian", 0.9));
    }
    let reasoner = Reasoner::new(&setup, setup.rules.clone()).unwrap();
    let inferences = reasoner
        .infer(&create_response(&rows, &setup), &[])
        .unwrap();
    let fillers: Vec<_> = inferences
        .iter()
        .map(|inference| &inference.fill.filler)
        .collect();
    assert_eq!(fillers, ["Peru"; 300]);
}

#[test]
fn fitted_weights_keep_the_correct_rule_and_cross_validation_holds_queries_out() {
    let setup = Setup::built_in();
    let rules = "0.1::'per:cities_of_residence'(A,B) :- 'per:city_of_birth'(A,B).
                 0.9::'per:employee_or_member_of'(A,B) :- 'per:city_of_birth'(A,B).";
    let query_ids = ["A", "B", "C", "D"];
    let rows = query_ids.map(|query_id| (query_id, "per:city_of_birth", "Lima", 1.0));
    let response = create_response(&rows, &setup);
    let inferences = infer_with_rules(rules, &response, &setup);
    // In this key every city of birth is wrong, and Lima is the residence of `resident_ids`.
    let create_residence_key = |resident_ids: &[&str]| {
        let residence_slots: Vec<_> = resident_ids
            .iter()
            .map(|query_id| format!("{query_id}:per:cities_of_residence"))
            .collect();
        let birth_slots = query_ids.map(|query_id| format!("{query_id}:per:city_of_birth"));
        let correct_rows = residence_slots
            .iter()
            .map(|slot| (&**slot, "D2", "Lima", 'C', 1));
        let wrong_rows = birth_slots
            .iter()
            .map(|slot| (&**slot, "D1", "Lima", 'W', 0));
        let rows: Vec<_> = correct_rows.chain(wrong_rows).collect();
        create_key(&rows, MatchingOptions::ANY_DOCUMENT, &setup)
    };

    let key = create_residence_key(&query_ids[..3]);
    let weights = RuleWeights::fit(&[(&response, &inferences)], &key, &setup, |_, _| true);
    let counts: Vec<_> = weights.counts_by_rule.values().copied().collect();
    let expected_counts = [3, 0].map(|correct_count| RuleCounts {
        correct_count,
        total_count: 4,
    });
    assert_eq!(counts, expected_counts);

    let file = TempFile::new("");
    weights.write(&file.path).unwrap();
    let policy = Policy::Cautious(RuleWeights::read(&file.path).unwrap());
    let merged = merge(&response, &inferences, &policy, &setup);
    let accepted: Vec<_> = merged
        .accepted
        .iter()
        .map(|inference| (&*inference.slot, inference.fill.confidence))
        .collect();
    assert_eq!(accepted, [("per:cities_of_residence", 0.6667); 4]);

    // Only A's assessment supports the rule, so the fold that holds A out must not use it.
    let key = create_residence_key(&["A"]);
    let merged = RuleWeights::cross_validate(&response, &inferences, &key, &setup, |_, _| true, 4);
    let accepted_ids: Vec<_> = merged
        .accepted
        .iter()
        .map(|inference| &inference.query_id)
        .collect();
    assert_eq!(accepted_ids, ["B", "C", "D"]);
}

#[test]
fn type_filter_classifies_places_and_a_learned_rule_has_its_open_world_weight() {
    let setup = Setup::built_in();
    let triples = [
        ["Acme", "birthPlace", "Acme"],
        ["Ann", "birthPlace", "Lima"],
        ["Ann", "birthPlace", "Peru"],
        ["Ann", "birthPlace", "Aichi_Prefecture"],
        ["Ann", "deathPlace", "Lima"],
        ["Bob", "birthPlace", "Lima"],
        ["Bob", "deathPlace", "Rome"],
        ["Cy", "birthPlace", "Lima"],
        ["Cy", "spouse", "Peru"],
    ];
    let graph = Triples::from_iter(triples.map(|[subject, predicate, object]| {
        [
            format!("http://dbpedia.org/resource/{subject}"),
            format!("http://dbpedia.org/ontology/{predicate}"),
            format!("http://dbpedia.org/resource/{object}"),
        ]
    }));
    let mapped_triples = setup.dbpedia_mapping.map_triples(&graph, &setup);
    let triples_of_ann: Vec<_> = mapped_triples
        .iter()
        .filter(|&[subject, ..]| subject == "Ann")
        .collect();
    let expected = [
        ["Ann", "per:city_of_birth", "Lima"],
        ["Ann", "per:city_of_death", "Lima"],
        ["Ann", "per:country_of_birth", "Peru"],
        ["Ann", "per:stateorprovince_of_birth", "Aichi_Prefecture"],
    ];
    assert_eq!(triples_of_ann, expected);
    assert_eq!(mapped_triples.facts.len(), 7);

    let options = docrule_miner::Options {
        min_support: 1,
        ..default_learning_options()
    };
    let rules = learn_rules(mapped_triples, &setup.slots, &options)
        .unwrap()
        .rules;
    let weighted_heads: Vec<_> = rules
        .iter()
        .map(|rule| (&*rule.head, rule.weight()))
        .collect();
    // Cy has no place of death, and so is not a counterexample to the rule.
    assert_eq!(weighted_heads, [("per:city_of_death", 0.5)]);
}

#[test]
#[ignore = "needs DOCRULE_DATA"]
fn cross_validated_weights_lower_no_real_response_by_a_fifth_of_an_f1_point() {
    let data_directory = std::env::var_os("DOCRULE_DATA").expect("DOCRULE_DATA is not set");
    let task_directory = PathBuf::from(data_directory).join("kbp2013");
    let setup = Setup::built_in();
    let key_path = task_directory.join("key.tsv");
    let key = AnswerKey::read(&key_path, &setup.slots, MatchingOptions::ANY_DOCUMENT).unwrap();
    let slot_list = SlotList::read(&task_directory.join("slots.txt"), &setup.slots).unwrap();
    let is_scored = |query_id: &str, slot: &str| slot_list.contains(query_id, slot);
    let reasoner = Reasoner::new(&setup, setup.rules.clone()).unwrap();
    for run_id in ["01_1", "07_1", "09_2", "lsv"] {
        let response_path = task_directory.join(format!("response-{run_id}.tsv"));
        let response = Response::read(&response_path, &setup.slots).unwrap();
        let inferences = reasoner.infer(&response, &[]).unwrap();
        assert!(!inferences.is_empty(), "{run_id}");
        let merged =
            RuleWeights::cross_validate(&response, &inferences, &key, &setup, is_scored, 5);
        let f1_before = key.score_response(&response, Some(&slot_list)).f1;
        let f1_after = key.score_response(&merged.response, Some(&slot_list)).f1;
        assert!(
            f1_after >= f1_before - 0.002,
            "{run_id}: {f1_before} to {f1_after}"
        );
    }
}
