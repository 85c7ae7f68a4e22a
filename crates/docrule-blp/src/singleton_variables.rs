//! Variables that were probably meant as constants, as in `spouse(Barack_Obama,_)`.

use std::collections::BTreeMap;

use docrule_rules::problog::{Literal, Program, Term};

use crate::error::{quote_clause, quote_query};

/// A variable that occurs once in its statement, and whose name could be that of an entity.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SingletonVariable {
    /// The name of the variable, which has more than one character and no leading underscore.
    pub name: String,
    /// The quoted clause or query, with its line and column.
    pub statement: String,
    /// Whether the statement is a query.
    pub is_in_query: bool,
}

/// Returns the singleton variables of the queries of `program`, then those of its clauses.
pub(crate) fn find_singleton_variables(program: &Program) -> Vec<SingletonVariable> {
    let mut variables = Vec::new();
    for query in &program.queries {
        for name in find_singleton_names(query.atom.arguments.iter()) {
            variables.push(SingletonVariable {
                name,
                statement: quote_query(query),
                is_in_query: true,
            });
        }
    }
    for clause in &program.clauses {
        let terms = clause
            .head
            .arguments
            .iter()
            .chain(clause.body.iter().flat_map(Literal::iter_terms));
        for name in find_singleton_names(terms) {
            variables.push(SingletonVariable {
                name,
                statement: quote_clause(clause),
                is_in_query: false,
            });
        }
    }
    variables
}

/// Returns the variable names that occur once in `terms`, except `_Name` and single characters.
fn find_singleton_names<'a>(terms: impl Iterator<Item = &'a Term>) -> Vec<String> {
    let mut counts = BTreeMap::<&str, usize>::new();
    for term in terms {
        if let Term::Variable(name) = term
            && !name.starts_with('_')
            && name.chars().nth(1).is_some()
        {
            *counts.entry(name).or_default() += 1;
        }
    }
    counts
        .into_iter()
        .filter(|&(_, count)| count == 1)
        .map(|(name, _)| name.to_owned())
        .collect()
}
