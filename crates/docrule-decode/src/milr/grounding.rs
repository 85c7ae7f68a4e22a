//! Grounding, which turns a MILR program and a document's margins into an integer linear program.

use docrule_data::{Document, Margins, ordered_pairs};
use docrule_rules::{DirectedRelation, Graph};
use rustc_hash::FxHashMap;

use super::program::Program;
use crate::{
    error::Error,
    ilp::IntegerProgram,
    top_k::{enumerate_relations, select_top_k},
};

/// The maximum number of walks along the rule bodies in one document. It bounds time and memory.
const MAX_WALKS: usize = 5_000_000;

/// A fact as `[head entity index, relation id, tail entity index]`.
type FactIds = [u32; 3];

/// The integer linear program of one document.
pub(super) struct GroundProgram {
    /// The fact that each variable represents.
    pub facts: Vec<FactIds>,
    pub integer_program: IntegerProgram,
}

/// Builds the integer linear program of `document`.
///
/// A fact with a non-negative cost that occurs in no rule instance is false in some optimal
/// solution, so it gets no variable.
pub(super) fn ground_program(
    program: &Program,
    document: &Document,
    margins: &Margins,
) -> Result<GroundProgram, Error> {
    let predicted_facts = select_predicted_facts(margins, program.max_labels);
    let predicted_graph = Graph::from_ids(program.relations.clone(), &predicted_facts);
    let walk_count = program
        .chain_rules
        .iter()
        .map(|rule| predicted_graph.count_all_walks(&rule.body))
        .fold(0, usize::saturating_add);
    if walk_count > MAX_WALKS {
        return Err(Error::DocumentTooLarge {
            title: document.title.clone(),
            walk_count,
            limit: MAX_WALKS,
        });
    }

    let mut builder = GroundProgramBuilder {
        program,
        margins,
        facts: Vec::new(),
        variables_by_fact: FxHashMap::default(),
        integer_program: IntegerProgram::new(Vec::new()),
    };
    builder.add_rule_constraints(document, &predicted_graph);
    builder.add_negative_cost_variables();
    builder.add_max_labels_constraints();
    Ok(GroundProgram {
        facts: builder.facts,
        integer_program: builder.integer_program,
    })
}

struct GroundProgramBuilder<'a> {
    program: &'a Program,
    margins: &'a Margins,
    facts: Vec<FactIds>,
    variables_by_fact: FxHashMap<FactIds, u32>,
    integer_program: IntegerProgram,
}

impl GroundProgramBuilder<'_> {
    /// Returns the variable of `fact`, which is created on first use.
    fn intern_variable(&mut self, fact: FactIds) -> u32 {
        *self.variables_by_fact.entry(fact).or_insert_with(|| {
            let [head, relation, tail] = fact;
            let margin = self.margins.pair(head as usize, tail as usize)[relation as usize];
            let cost = self.program.compute_cost(relation, margin);
            self.facts.push(fact);
            self.integer_program.add_variable(cost)
        })
    }

    /// Adds a clause for each rule instance whose body is a path in `predicted_graph`.
    fn add_rule_constraints(&mut self, document: &Document, predicted_graph: &Graph) {
        let get_entity_type = |entity: u32| document.entities[entity as usize].entity_type();
        let program = self.program;
        let mut premises = Vec::new();
        for (rule, chain_rule) in program.rules.iter().zip(&program.chain_rules) {
            let is_tautology = chain_rule.body == [DirectedRelation::forward(chain_rule.head)];
            if is_tautology {
                continue;
            }
            for (head, _) in predicted_graph.iter_sources(chain_rule.body[0]) {
                predicted_graph.for_each_path(head, &chain_rule.body, |path| {
                    let tail = path[path.len() - 1];
                    if let Some((head_type, tail_type)) = &rule.entity_types
                        && (head_type != get_entity_type(head)
                            || tail_type != get_entity_type(tail))
                    {
                        return;
                    }
                    premises.clear();
                    for (relation, &[from, to]) in chain_rule.body.iter().zip(path.array_windows())
                    {
                        premises.push(self.intern_variable(relation.to_fact(from, to)));
                    }
                    let conclusion = self.intern_variable([head, chain_rule.head, tail]);
                    self.integer_program.add_clause(&premises, Some(conclusion));
                });
            }
        }
    }

    /// Adds a variable for each fact of an eligible pair that is cheaper to accept than to reject.
    fn add_negative_cost_variables(&mut self) {
        let margins = self.margins;
        let entity_count = margins.entity_count();
        let is_eligible = find_eligible_pairs(margins);
        for (head, tail) in ordered_pairs(entity_count) {
            if !is_eligible[head * entity_count + tail] {
                continue;
            }
            for scored in enumerate_relations(margins.pair(head, tail)) {
                if self.program.compute_cost(scored.relation, scored.margin) < 0.0 {
                    self.intern_variable([head as u32, scored.relation, tail as u32]);
                }
            }
        }
    }

    /// Adds a cardinality constraint for each entity pair with more than `max_labels` variables.
    fn add_max_labels_constraints(&mut self) {
        let max_labels = self.program.max_labels;
        let get_pair = |&variable: &u32| {
            let [head, _, tail] = self.facts[variable as usize];
            [head, tail]
        };
        let mut variables = Vec::from_iter(0..self.facts.len() as u32);
        variables.sort_by_key(get_pair);
        for pair_variables in
            variables.chunk_by(|first, second| get_pair(first) == get_pair(second))
        {
            if pair_variables.len() > max_labels {
                self.integer_program
                    .add_cardinality_constraint(pair_variables, max_labels);
            }
        }
    }
}

/// Returns the facts that the model predicts on its own: those with a positive margin that are
/// among the `max_labels` largest of their entity pair.
fn select_predicted_facts(margins: &Margins, max_labels: usize) -> Vec<FactIds> {
    let mut facts = Vec::new();
    let mut ranked = Vec::new();
    for (head, tail) in ordered_pairs(margins.entity_count()) {
        let positive_relations =
            enumerate_relations(margins.pair(head, tail)).filter(|scored| scored.margin > 0.0);
        select_top_k(positive_relations, max_labels, &mut ranked);
        for scored in &ranked {
            facts.push([head as u32, scored.relation, tail as u32]);
        }
    }
    facts
}

/// Returns a row-major `[head, tail]` matrix of the pairs whose facts the program may change.
///
/// Those are the pairs at most two hops apart, where a hop joins two entities that have a fact with
/// a non-negative margin in either direction.
fn find_eligible_pairs(margins: &Margins) -> Vec<bool> {
    let entity_count = margins.entity_count();
    let has_fact = |head, tail| margins.pair(head, tail).iter().any(|&margin| margin >= 0.0);
    let mut is_eligible = vec![false; entity_count * entity_count];
    for center in 0..entity_count {
        let neighborhood: Vec<usize> = (0..entity_count)
            .filter(|&other| other == center || has_fact(other, center) || has_fact(center, other))
            .collect();
        for &head in &neighborhood {
            for &tail in &neighborhood {
                is_eligible[head * entity_count + tail] = true;
            }
        }
    }
    is_eligible
}
