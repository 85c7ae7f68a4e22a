//! Validation of clauses, and their compilation to rules over numeric ids.

use docrule_rules::problog::{Atom, Clause, Literal, Term};
use rustc_hash::FxHashMap;

use crate::{
    error::{Error, quote_clause},
    symbols::{Argument, AtomPattern, Predicate, SymbolTable},
    tuple::{MAX_ARITY, UNBOUND},
};

/// The maximum number of literals in a body, because a join recurses once for each literal.
const MAX_BODY_LENGTH: usize = 1000;
/// The argument position under which the head index lists every rule of a predicate.
const ANY_POSITION: usize = MAX_ARITY;

/// A range-restricted clause with ids in place of names.
#[derive(Debug, Clone)]
pub(crate) struct CompiledRule {
    /// The index of the program clause that the rule was compiled from.
    pub(crate) clause_index: u32,
    pub(crate) weight: f64,
    pub(crate) head: AtomPattern,
    pub(crate) positive_atoms: Vec<AtomPattern>,
    pub(crate) negated_atoms: Vec<AtomPattern>,
    /// The operands of each `\=` literal.
    pub(crate) inequalities: Vec<[Argument; 2]>,
    pub(crate) variable_count: usize,
}

/// The compiled clauses of a program.
#[derive(Debug, Clone, Default)]
pub(crate) struct CompiledProgram {
    pub(crate) symbols: SymbolTable,
    /// The clauses without a body.
    pub(crate) facts: Vec<CompiledRule>,
    pub(crate) rules: Vec<CompiledRule>,
    /// Indices into `rules`, keyed by the head's predicate, an argument position, and the constant
    /// at that position, which is [`UNBOUND`] for a variable.
    head_index: FxHashMap<(u32, usize, u32), Vec<u32>>,
}

impl CompiledProgram {
    /// Compiles `clauses`, or returns the error of the first invalid or unsafe clause.
    pub(crate) fn new(clauses: &[Clause]) -> Result<Self, Error> {
        let mut program = Self::default();
        for (clause, clause_index) in clauses.iter().zip(0..) {
            let rule = program.compile_clause(clause, clause_index)?;
            if clause.body.is_empty() {
                program.facts.push(rule);
            } else {
                program.add_rule(rule);
            }
        }
        Ok(program)
    }

    /// Returns whether `predicate` is the head of some rule with a body.
    pub(crate) fn has_rules(&self, predicate: u32) -> bool {
        self.head_index
            .contains_key(&(predicate, ANY_POSITION, UNBOUND))
    }

    /// Returns the indices of the rules whose head may unify with the tuple `goal`. It looks them
    /// up by the most selective bound argument.
    pub(crate) fn find_candidate_rules(
        &self,
        goal: &[u32],
    ) -> impl Iterator<Item = usize> + use<'_> {
        let get_rules = |position, constant| {
            self.head_index
                .get(&(goal[0], position, constant))
                .map_or(&[][..], Vec::as_slice)
        };
        let candidates = goal[1..]
            .iter()
            .enumerate()
            .filter(|&(_, &constant)| constant != UNBOUND)
            .map(|(position, &constant)| {
                [get_rules(position, constant), get_rules(position, UNBOUND)]
            })
            .min_by_key(|[with_constant, with_variable]| with_constant.len() + with_variable.len())
            .unwrap_or([get_rules(ANY_POSITION, UNBOUND), &[]]);
        candidates.into_iter().flatten().map(|&rule| rule as usize)
    }

    fn add_rule(&mut self, rule: CompiledRule) {
        let constants = rule.head.arguments.iter().map(|argument| match argument {
            Argument::Constant(constant) => *constant,
            Argument::Variable(_) => UNBOUND,
        });
        for (position, constant) in constants.enumerate().chain([(ANY_POSITION, UNBOUND)]) {
            self.head_index
                .entry((rule.head.predicate, position, constant))
                .or_default()
                .push(self.rules.len() as u32);
        }
        self.rules.push(rule);
    }

    fn compile_clause(
        &mut self,
        clause: &Clause,
        clause_index: u32,
    ) -> Result<CompiledRule, Error> {
        let weight = clause.probability.unwrap_or(1.0);
        if !(0.0..=1.0).contains(&weight) {
            let reason = "its weight is not a probability from 0 to 1";
            return Err(Error::invalid_input(quote_clause(clause), reason));
        }
        let exceeds_max_arity = |atom: &Atom| atom.arguments.len() > MAX_ARITY;
        if clause.body.len() > MAX_BODY_LENGTH || clause.iter_atoms().any(exceeds_max_arity) {
            let reason =
                format!("the limits are {MAX_BODY_LENGTH} literals and {MAX_ARITY} arguments");
            return Err(Error::invalid_input(quote_clause(clause), reason));
        }

        let mut variables = Vec::new();
        let mut positive_atoms = Vec::new();
        for literal in &clause.body {
            if let Literal::Positive(atom) = literal
                && (atom.name != "true" || !atom.arguments.is_empty())
            {
                positive_atoms.push(self.symbols.intern_atom(atom, &mut variables));
            }
        }
        // No positive atom binds a variable that is added after this point.
        let variable_count = variables.len();

        let head = self.symbols.intern_atom(&clause.head, &mut variables);
        let mut negated_atoms = Vec::new();
        let mut inequalities = Vec::new();
        for literal in &clause.body {
            match literal {
                Literal::Positive(_) => {}
                Literal::Negative(atom) => {
                    let pattern = self.compile_negated_atom(atom, clause_index, &mut variables);
                    negated_atoms.push(pattern);
                }
                Literal::NotEqual(left, right) => {
                    let intern_operand = |term| self.symbols.intern_argument(term, &mut variables);
                    inequalities.push([left, right].map(intern_operand));
                }
            }
        }
        if let Some(unbound_variable) = variables.get(variable_count) {
            return Err(Error::UnsafeClause {
                clause: quote_clause(clause),
                variable: unbound_variable.to_string(),
            });
        }
        Ok(CompiledRule {
            clause_index,
            weight,
            head,
            positive_atoms,
            negated_atoms,
            inequalities,
            variable_count,
        })
    }

    /// Returns the pattern for the operand of `\+`. If `atom` has `_` arguments, the pattern uses
    /// an auxiliary predicate that projects them out, and the first use adds the rule that defines
    /// it.
    fn compile_negated_atom<'a>(
        &mut self,
        atom: &'a Atom,
        clause_index: u32,
        variables: &mut Vec<&'a Term>,
    ) -> AtomPattern {
        let arity = atom.arguments.len();
        let (anonymous_positions, named_positions): (Vec<_>, Vec<_>) =
            (0..arity).partition(|&position| atom.arguments[position] == Term::Anonymous);
        let existential_mask = anonymous_positions
            .iter()
            .map(|position| 1u64 << position)
            .sum();
        let name_id = self.symbols.predicate_names.intern_name(&atom.name);
        let (predicate, is_new) = self.symbols.predicates.insert_full(Predicate {
            name_id,
            arity,
            existential_mask,
        });
        let predicate = predicate as u32;
        if existential_mask != 0 && is_new {
            let original_predicate = self.symbols.intern_predicate(name_id, arity);
            self.add_rule(CompiledRule {
                clause_index,
                weight: 1.0,
                head: AtomPattern::from_variables(predicate, named_positions.clone()),
                positive_atoms: vec![AtomPattern::from_variables(original_predicate, 0..arity)],
                negated_atoms: Vec::new(),
                inequalities: Vec::new(),
                variable_count: arity,
            });
        }
        let arguments = named_positions
            .into_iter()
            .map(|position| {
                self.symbols
                    .intern_argument(&atom.arguments[position], variables)
            })
            .collect();
        AtomPattern {
            predicate,
            arguments,
        }
    }
}
