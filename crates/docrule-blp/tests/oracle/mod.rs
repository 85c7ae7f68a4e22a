//! A generator of random programs, and a reference implementation of the semantics that enumerates
//! every substitution and every world.

use std::collections::{BTreeMap, BTreeSet};

use docrule_rules::problog::{Atom, Clause, Literal, Program, Term};
use rand::{RngExt, seq::IndexedRandom};

const CONSTANTS: [&str; 3] = ["a", "b", "c"];
/// The name, arity and stratum of each predicate.
const PREDICATES: [(&str, usize, usize); 6] = [
    ("e", 2, 0),
    ("f", 1, 0),
    ("p", 2, 1),
    ("q", 1, 1),
    ("r", 3, 2),
    ("s", 0, 2),
];
const STRATUM_COUNT: usize = 3;
/// The maximum number of Bernoulli variables whose assignments are enumerated.
const MAX_VARIABLE_COUNT: usize = 10;

/// Generates a safe, stratified program with cycles, constants, `_`, `\=`, negation and evidence.
pub fn generate_program(rng: &mut impl RngExt) -> String {
    let mut lines = Vec::new();
    for _ in 0..rng.random_range(4..9) {
        let max_stratum = rng.random_range(0..2);
        let weight = choose_weight_prefix(rng);
        let atom = generate_atom(rng, |stratum| stratum <= max_stratum, &CONSTANTS);
        lines.push(format!("{weight}{atom}."));
    }
    for _ in 0..rng.random_range(2..7) {
        lines.push(generate_rule(rng));
    }
    for _ in 0..rng.random_range(0..4) {
        let atom = generate_atom(rng, |stratum| stratum > 0, &["X", "Y", "_", "_", "a", "b"]);
        lines.push(format!("query({atom})."));
    }
    for _ in 0..rng.random_range(0..3) {
        let atom = generate_atom(rng, |stratum| stratum == 1, &CONSTANTS);
        lines.push(format!("evidence({atom},{}).", rng.random_bool(0.3)));
    }
    lines.join("\n")
}

fn generate_rule(rng: &mut impl RngExt) -> String {
    let head_stratum = rng.random_range(1..STRATUM_COUNT);
    let body_terms = ["X", "X", "Y", "Y", "Z", "_", "a"];
    let mut body: Vec<_> = (0..rng.random_range(1..3))
        .map(|_| generate_atom(rng, |stratum| stratum <= head_stratum, &body_terms))
        .collect();
    let mut bound_terms = vec!["b"];
    for variable in ["X", "Y", "Z"] {
        if body.concat().contains(variable) {
            bound_terms.extend([variable; 3]);
        }
    }
    let head = generate_atom(rng, |stratum| stratum == head_stratum, &bound_terms);
    if rng.random_bool(0.25) {
        let left = bound_terms.choose(rng).unwrap();
        let right = bound_terms.choose(rng).unwrap();
        body.push(format!(r"{left} \= {right}"));
    }
    if rng.random_bool(0.35) {
        bound_terms.push("_");
        let atom = generate_atom(rng, |stratum| stratum < head_stratum, &bound_terms);
        body.insert(0, format!(r"\+{atom}"));
    }
    format!(
        "{}{head} :- {}.",
        choose_weight_prefix(rng),
        body.join(", ")
    )
}

/// Generates an atom with arguments from `terms`, in a stratum that `is_allowed_stratum` accepts.
fn generate_atom(
    rng: &mut impl RngExt,
    is_allowed_stratum: impl Fn(usize) -> bool,
    terms: &[&str],
) -> String {
    let predicates: Vec<_> = PREDICATES
        .into_iter()
        .filter(|&(_, _, stratum)| is_allowed_stratum(stratum))
        .collect();
    let &(name, arity, _) = predicates.choose(rng).unwrap();
    let arguments: Vec<_> = (0..arity).map(|_| *terms.choose(rng).unwrap()).collect();
    format!("{name}({})", arguments.join(",")).replace("()", "")
}

fn choose_weight_prefix(rng: &mut impl RngExt) -> &'static str {
    ["", "", "0::", "0.1::", "0.37::", "0.5::", "0.8::", "0.95::"]
        .choose(rng)
        .unwrap()
}

struct GroundClause {
    head: Atom,
    weight: f64,
    positive_atoms: Vec<Atom>,
    /// The negated atoms, which keep their `_` arguments.
    negated_atoms: Vec<Atom>,
}

/// Returns the instance of `clause` under every substitution that satisfies its inequalities.
fn ground_clause(clause: &Clause) -> Vec<GroundClause> {
    let mut clause = clause.clone();
    for (literal_index, literal) in clause.body.iter_mut().enumerate() {
        if let Literal::Positive(atom) = literal {
            for (position, term) in atom.arguments.iter_mut().enumerate() {
                if *term == Term::Anonymous {
                    *term = Term::Variable(format!("_{literal_index}_{position}"));
                }
            }
        }
    }
    let variables: BTreeSet<_> = clause
        .iter_atoms()
        .flat_map(|atom| &atom.arguments)
        .filter(|term| matches!(term, Term::Variable(_)))
        .collect();
    // In base 3, digit `i` of `substitution` is the index of the constant for variable `i`.
    let instantiate_clause = |substitution: usize| {
        let substitute_term =
            |term: &Term| match variables.iter().position(|&variable| variable == term) {
                Some(index) => {
                    let constant = CONSTANTS[substitution / 3usize.pow(index as u32) % 3];
                    Term::Constant(constant.to_owned())
                }
                None => term.clone(),
            };
        let substitute_atom = |atom: &Atom| Atom {
            arguments: atom.arguments.iter().map(substitute_term).collect(),
            ..atom.clone()
        };
        let mut instance = GroundClause {
            head: substitute_atom(&clause.head),
            weight: clause.probability.unwrap_or(1.0),
            positive_atoms: Vec::new(),
            negated_atoms: Vec::new(),
        };
        for literal in &clause.body {
            match literal {
                Literal::Positive(atom) => instance.positive_atoms.push(substitute_atom(atom)),
                Literal::Negative(atom) => instance.negated_atoms.push(substitute_atom(atom)),
                Literal::NotEqual(left, right)
                    if substitute_term(left) == substitute_term(right) =>
                {
                    return None;
                }
                Literal::NotEqual(..) => {}
            }
        }
        Some(instance)
    };
    (0..3usize.pow(variables.len() as u32))
        .filter_map(instantiate_clause)
        .collect()
}

/// Returns whether the ground `atom` is an instance of `pattern`.
pub fn is_instance_of(atom: &Atom, pattern: &Atom) -> bool {
    let mut bindings = BTreeMap::new();
    pattern.name == atom.name
        && pattern
            .arguments
            .iter()
            .zip(&atom.arguments)
            .all(|(term, constant)| match term {
                Term::Anonymous => true,
                Term::Constant(_) | Term::Quoted { .. } | Term::Number(_) => term == constant,
                Term::Variable(name) => *bindings.entry(name).or_insert(constant) == constant,
            })
}

/// Returns the least model of `clauses`, stratum by stratum. Unless `uses_negation` is set, every
/// negated literal counts as true.
fn compute_least_model<'a>(
    clauses: &[&'a GroundClause],
    uses_negation: bool,
) -> BTreeSet<&'a Atom> {
    let mut model = BTreeSet::new();
    for max_stratum in 0..STRATUM_COUNT {
        while let Some(applicable_clause) = clauses.iter().find(|clause| {
            let has_instance = |pattern| {
                model
                    .iter()
                    .any(|atom: &&Atom| is_instance_of(atom, pattern))
            };
            PREDICATES
                .iter()
                .any(|&(name, _, stratum)| name == clause.head.name && stratum <= max_stratum)
                && !model.contains(&clause.head)
                && clause
                    .positive_atoms
                    .iter()
                    .all(|atom| model.contains(atom))
                && !(uses_negation && clause.negated_atoms.iter().any(has_instance))
        }) {
            model.insert(&applicable_clause.head);
        }
    }
    model
}

/// The exact probabilities of a program.
#[derive(Default)]
pub struct Reference {
    pub evidence_probability: f64,
    /// For each atom, the joint probability of the atom and the evidence.
    pub joint_probabilities: BTreeMap<Atom, f64>,
    /// For each atom, the highest product of the weights of a set of clauses that derives it.
    pub best_proof_probabilities: BTreeMap<Atom, f64>,
}

/// Sums over every world of `program`. Returns `None` if it exceeds [`MAX_VARIABLE_COUNT`].
pub fn enumerate_worlds(program: &Program) -> Option<Reference> {
    let clauses: Vec<_> = program
        .clauses
        .iter()
        .flat_map(ground_clause)
        .filter(|clause| clause.weight > 0.0)
        .collect();
    let possible_atoms = compute_least_model(&Vec::from_iter(&clauses), false);
    let (certain_clauses, uncertain_clauses): (Vec<_>, Vec<_>) = clauses
        .iter()
        .filter(|clause| {
            clause
                .positive_atoms
                .iter()
                .all(|atom| possible_atoms.contains(atom))
        })
        .partition(|clause| clause.weight == 1.0);
    if uncertain_clauses.len() > MAX_VARIABLE_COUNT {
        return None;
    }
    let mut reference = Reference::default();
    for world in 0..1 << uncertain_clauses.len() {
        let mut active_clauses = certain_clauses.clone();
        let mut active_probability = 1.0;
        let mut inactive_probability = 1.0;
        for (index, clause) in uncertain_clauses.iter().enumerate() {
            if world >> index & 1 == 1 {
                active_clauses.push(clause);
                active_probability *= clause.weight;
            } else {
                inactive_probability *= 1.0 - clause.weight;
            }
        }
        let model = compute_least_model(&active_clauses, true);
        let satisfies_evidence = program
            .evidence
            .iter()
            .all(|evidence| model.contains(&evidence.atom) == evidence.is_true);
        if !satisfies_evidence {
            continue;
        }
        let world_probability = active_probability * inactive_probability;
        reference.evidence_probability += world_probability;
        for atom in model {
            *reference
                .joint_probabilities
                .entry(atom.clone())
                .or_default() += world_probability;
            let best = reference
                .best_proof_probabilities
                .entry(atom.clone())
                .or_default();
            *best = best.max(active_probability);
        }
    }
    Some(reference)
}
