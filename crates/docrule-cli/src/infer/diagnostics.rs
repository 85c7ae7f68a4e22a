//! The hints and warnings of `docrule infer`.

use std::collections::BTreeSet;

use anyhow::anyhow;
use docrule_blp::{Error, SingletonVariable};
use docrule_cli::print_status;

/// The maximum number of undefined predicates that the warning lists.
const MAX_LISTED_PREDICATES: usize = 8;

/// Names the flag that raises the limit that caused `error`, if a limit did.
pub fn add_limit_hint(error: Error) -> anyhow::Error {
    match error {
        Error::GroundingLimitExceeded { .. } => anyhow!("{error}, or raise --ground-limit"),
        Error::EvidenceNotSatisfied { .. } => {
            anyhow!("{error}; raise --sampling-steps to search for longer")
        }
        other => other.into(),
    }
}

/// Prints a note for each of `variables` that is in a query, where it may be meant as an entity name.
pub fn report_query_variables(variables: &[SingletonVariable]) {
    for variable in variables.iter().filter(|variable| variable.is_in_query) {
        let name = &variable.name;
        print_status!(
            "note: in {}, {name} is read as a variable, because it starts with a capital letter; \
             a constant of that name is written '{name}'",
            variable.statement
        );
    }
}

/// Warns that `predicates`, each written as `name/arity`, have no fact or rule.
pub fn warn_of_undefined_predicates(predicates: &BTreeSet<String>) {
    if predicates.is_empty() {
        return;
    }
    let listed_predicates = predicates.iter().take(MAX_LISTED_PREDICATES);
    let mut list = Vec::from_iter(listed_predicates.map(String::as_str)).join(", ");
    if predicates.len() > MAX_LISTED_PREDICATES {
        list += &format!(" ({} in total)", predicates.len());
    }
    print_status!("warning: no fact or rule defines these predicates, so they never hold: {list}");
}
