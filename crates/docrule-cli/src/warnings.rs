//! Warnings about input files that several commands print.

use std::path::Path;

use docrule_cli::print_status;
use docrule_data::ValidationWarnings;
use docrule_rules::{RuleSet, UnsupportedRule};

/// The maximum number of items that a warning lists. Further items are only counted.
pub const MAX_LISTED_ITEMS: usize = 5;

/// Reports the items that were merged or dropped while the corpus at `path` was read.
pub fn report_validation_warnings(path: &Path, warnings: &ValidationWarnings) {
    if !warnings.is_empty() {
        print_status!("warning: {}: {warnings}", path.display());
    }
}

/// Warns if `unknown_count`, the number of predictions whose relation is in no gold fact, is more
/// than half of `prediction_count`.
pub fn warn_of_unknown_relations(unknown_count: usize, prediction_count: usize) {
    if 2 * unknown_count > prediction_count {
        print_status!(
            "warning: {unknown_count} of {prediction_count} predictions have a relation that no \
             gold fact has; do both files name relations in the same way?"
        );
    }
}

/// Warns of rules whose body relations all satisfy `is_known_relation` but whose head relation
/// does not, which usually indicates a typo in the head.
pub fn warn_of_unknown_heads(rule_set: &RuleSet, is_known_relation: impl Fn(&str) -> bool) {
    let suspect_rules = rule_set.rules.iter().filter(|rule| {
        let mut body_relations = rule.body.iter().map(|atom| atom.relation.as_str());
        body_relations.all(&is_known_relation) && !is_known_relation(&rule.head)
    });
    for rule in suspect_rules.take(MAX_LISTED_ITEMS) {
        print_status!(
            "warning: no labelled fact has the head's relation in `{rule}`; is it misspelt?"
        );
    }
}

/// Lists the first `unsupported_rules` of the file at `path`, and reports their number.
/// `supported_count` is the number of other rules in the file.
pub fn warn_of_unsupported_rules(
    path: &Path,
    unsupported_rules: &[UnsupportedRule],
    supported_count: usize,
) {
    let path = path.display();
    for rule in unsupported_rules.iter().take(MAX_LISTED_ITEMS) {
        print_status!("warning: {path}: {rule}");
    }
    if let skipped_count @ 1.. = unsupported_rules.len() {
        let total_count = skipped_count + supported_count;
        print_status!(
            "warning: {path}: skipped {skipped_count} of {total_count} rules as unsupported"
        );
    }
}
