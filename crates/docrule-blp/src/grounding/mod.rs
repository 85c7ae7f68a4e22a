//! Grounding: from a program and facts to the ground clauses that its queries and evidence need.

mod grounder;
mod join_order;
mod store;

use docrule_rules::problog::{self, Atom};
use grounder::Grounder;
use store::AtomStore;

use crate::{
    compile::CompiledProgram,
    error::{Error, quote_clause},
    facts::Facts,
    ground_clause::{ClauseSource, GroundClauses},
    observation::Observation,
    symbols::{AtomPattern, SymbolTable},
    tuple::{Interner, UNBOUND},
};

/// The ground clauses that are relevant to a program's queries and evidence.
pub(crate) struct GroundProgram {
    pub(crate) clauses: GroundClauses,
    /// The distinct ground instances of the queries, sorted by atom id.
    pub(crate) query_instances: Vec<QueryInstance>,
    pub(crate) evidence: Vec<Observation>,
    atoms: Interner<Box<[u32]>>,
    symbols: SymbolTable,
}

pub(crate) struct QueryInstance {
    pub(crate) atom: u32,
    /// Whether the atom is itself a query, and not only an instance of a query with variables.
    pub(crate) is_ground_query: bool,
}

impl GroundProgram {
    /// Grounds `compiled` and `facts` for the queries and evidence of `source`. It fails if a name
    /// in `facts` is ambiguous, or if the result exceeds `size_limit`.
    pub(crate) fn new(
        source: &problog::Program,
        compiled: &CompiledProgram,
        facts: &Facts,
        size_limit: usize,
    ) -> Result<Self, Error> {
        let mut symbols = compiled.symbols.clone();
        let mut intern_atom = |atom| symbols.intern_atom(atom, &mut Vec::new());
        let evidence_patterns: Vec<_> = source
            .evidence
            .iter()
            .map(|evidence| intern_atom(&evidence.atom))
            .collect();
        let mut query_patterns: Vec<_> = source
            .queries
            .iter()
            .map(|query| intern_atom(&query.atom))
            .collect();
        let constant_ids = symbols.constants.intern_fact_names(&facts.constants)?;
        let name_ids = symbols
            .predicate_names
            .intern_fact_names(&facts.predicate_names)?;
        let fact_predicates: Vec<u32> = facts
            .entries
            .iter()
            .map(|fact| {
                symbols.intern_predicate(name_ids[fact.predicate as usize], fact.arguments.len())
            })
            .collect();
        if query_patterns.is_empty() {
            query_patterns = create_default_queries(&symbols);
        }

        let mut grounder = Grounder::new(compiled, symbols.predicates.len(), size_limit);
        let mut tuple = Vec::new();
        for fact in &compiled.facts {
            fact.head.instantiate_into(&[], &mut tuple);
            let clause_source = ClauseSource::ProgramClause(fact.clause_index);
            grounder.add_fact(&tuple, fact.weight, clause_source);
        }
        for ((fact, predicate), fact_index) in facts.entries.iter().zip(fact_predicates).zip(0..) {
            tuple.clear();
            tuple.push(predicate);
            tuple.extend(fact.arguments.iter().map(|&id| constant_ids[id as usize]));
            grounder.add_fact(
                &tuple,
                fact.probability,
                ClauseSource::GivenFact(fact_index),
            );
        }
        let goals: Vec<usize> = query_patterns
            .iter()
            .chain(&evidence_patterns)
            .map(|pattern| {
                pattern.instantiate_into(&vec![UNBOUND; pattern.arguments.len()], &mut tuple);
                grounder.demand_goal(&tuple)
            })
            .collect();
        grounder
            .run_to_fixpoint()
            .map_err(|error| Error::GroundingLimitExceeded {
                limit: size_limit,
                clause: quote_clause(&source.clauses[error.clause_index as usize]),
            })?;

        let Grounder {
            mut store, clauses, ..
        } = grounder;
        let query_instances = collect_query_instances(&mut store, &query_patterns, &goals);
        let evidence = evidence_patterns
            .iter()
            .enumerate()
            .map(|(evidence_index, pattern)| {
                pattern.instantiate_into(&[], &mut tuple);
                Observation {
                    atom: store.intern_atom(&tuple),
                    value: source.evidence[evidence_index].is_true,
                    evidence_index,
                }
            })
            .collect();
        Ok(Self {
            clauses,
            query_instances,
            evidence,
            atoms: store.atoms,
            symbols,
        })
    }

    pub(crate) fn atom_count(&self) -> usize {
        self.atoms.len()
    }

    /// Returns the named atom that has the id `atom`.
    pub(crate) fn decode_atom(&self, atom: u32) -> Atom {
        self.symbols.decode_atom(&self.atoms[atom as usize])
    }
}

/// Returns a query with unbound arguments for each predicate that is not auxiliary.
fn create_default_queries(symbols: &SymbolTable) -> Vec<AtomPattern> {
    symbols
        .predicates
        .iter()
        .zip(0..)
        .filter(|(predicate, _)| predicate.existential_mask == 0)
        .map(|(predicate, id)| AtomPattern::from_variables(id, 0..predicate.arity))
        .collect()
}

/// Returns the distinct instances of `queries`. `goals` starts with the goal id of each query.
fn collect_query_instances(
    store: &mut AtomStore,
    queries: &[AtomPattern],
    goals: &[usize],
) -> Vec<QueryInstance> {
    let mut instances = Vec::new();
    for (query, &goal) in queries.iter().zip(goals) {
        let goal_tuple = store.get_goal_tuple(goal).to_vec();
        if !goal_tuple.contains(&UNBOUND) {
            instances.push(QueryInstance {
                atom: store.intern_atom(&goal_tuple) as u32,
                is_ground_query: true,
            });
        }
        for &atom in store.get_answers(goal) {
            // A goal does not record repeated variables, as in `p(A,A)`, so unify again.
            let mut bindings = vec![UNBOUND; query.arguments.len()];
            if query.unify_with(&store.atoms[atom as usize], &mut bindings) {
                instances.push(QueryInstance {
                    atom,
                    is_ground_query: false,
                });
            }
        }
    }
    instances.sort_unstable_by_key(|instance| (instance.atom, !instance.is_ground_query));
    instances.dedup_by_key(|instance| instance.atom);
    instances
}
