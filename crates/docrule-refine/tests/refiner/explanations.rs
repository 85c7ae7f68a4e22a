//! Tests of the explanations of changes.

use std::collections::BTreeSet;

use docrule_refine::{Action, Change, Evidence};

use crate::{fixtures::*, support::*};

#[test]
fn every_change_has_reasons_that_agree_with_the_output() {
    let refiner = &UNSCORED.refiner;
    let all_predictions = remove_scores(&simulate_predictions(&TEST));
    let get_fact = |change: &Change| (change.head, change.relation.clone(), change.tail);
    let mut overridden_count = 0;
    for document in TEST.iter() {
        let predictions = select_predictions(document, &all_predictions);
        let refined = refiner.explain(document, &predictions).unwrap();
        let unexplained = refiner.apply(document, &predictions).unwrap();
        assert_eq!(refined.predictions, unexplained.predictions);

        let model_facts = collect_facts(&predictions);
        let refined_facts = collect_facts(&refined.predictions);
        let changed_facts = BTreeSet::from_iter(refined.changes.iter().map(get_fact));
        assert_eq!(changed_facts, &model_facts ^ &refined_facts);
        assert_eq!(refined.added_count, (&refined_facts - &model_facts).len());
        assert_eq!(refined.removed_count, (&model_facts - &refined_facts).len());
        for change in &refined.changes {
            let is_added = change.action == Action::Added;
            assert_eq!(is_added, refined_facts.contains(&get_fact(change)));
            let is_overridden = is_added != (change.probability > change.threshold);
            let starts_with_constraint = change.reasons[0].evidence.is_none();
            assert_eq!(starts_with_constraint, is_overridden, "{change}");
            for reason in &change.reasons {
                assert_ne!(reason.evidence, Some(Evidence::KnownFacts));
            }
            overridden_count += usize::from(is_overridden);
        }
    }
    assert!(overridden_count > 0, "no constraint overrode the threshold");
}

#[test]
fn a_missing_conclusion_is_added_with_its_proof() {
    let document = &TEST[0];
    let mut predictions = create_gold_predictions(document);
    predictions.remove(2);
    predictions[0].evidence = Some(vec![0]);
    let refined = UNSCORED.refiner.explain(document, &predictions).unwrap();
    assert_eq!(refined.predictions[0].evidence, Some(vec![0]));

    let [change] = refined.changes.try_into().unwrap();
    let [person, town, country] = std::array::from_fn(|index| document.entities[index].name());
    assert_eq!(change.fact_text, format!("citizen_of({person}, {country})"));
    assert_eq!(change.model_score, None);
    let mut proofs = change.reasons.into_iter().filter_map(|reason| reason.proof);
    let premises = proofs.next().unwrap().root.premises;
    let atoms = Vec::from_iter(premises.iter().map(|step| step.atom.to_string()));
    let expected = [
        format!("born_in('{person}','{town}')"),
        format!("in('{town}','{country}')"),
    ];
    assert_eq!(atoms[..2], expected);
}
