//! The crate's entry point: a validated program, and inference on it.

use std::collections::BTreeSet;

use docrule_data::normalize_unicode;
use docrule_rules::{
    RuleSet,
    problog::{self, Atom, Clause, Position, Query, Term},
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    answer::Answer,
    bounds::compute_prior_bounds,
    builtins::{BuiltinUse, find_builtin_uses},
    compile::CompiledProgram,
    error::{Error, quote_clause, quote_evidence},
    facts::Facts,
    ground_clause::ClauseSource,
    grounding::GroundProgram,
    marginals::compute_marginals,
    network::GroundNetwork,
    observation::{EvidenceError, Observation},
    options::Options,
    proof::{Proof, ProofStep, StepKind},
    proof_search::{Justification, ProofSearch},
    singleton_variables::{SingletonVariable, find_singleton_variables},
    tuple::MAX_ARITY,
};

/// Range-restricted clauses with evidence and queries, which can run on any number of fact sets.
///
/// A program without queries returns an answer for every atom that it can derive.
#[derive(Debug, Clone)]
pub struct Program {
    source: problog::Program,
    compiled: CompiledProgram,
    /// [`Program::infer`] rejects each of these unless it is a declared relation or has facts.
    builtin_uses: Vec<BuiltinUse>,
    declared_relations: FxHashSet<String>,
}

impl Program {
    /// Validates and compiles `source`, which [`docrule_rules::read_program`] loads from a file in
    /// any format.
    ///
    /// # Errors
    /// - [`Error::UnsafeClause`] if a clause is not range-restricted.
    /// - [`Error::InvalidInput`] if evidence has a variable, a weight is not from 0 to 1, an atom
    ///   has more than 64 arguments, or a body has more than 1000 literals.
    /// - [`Error::UnsupportedBuiltin`] if a clause defines `true/0`, `not/1` or `\+/1`.
    pub fn new(source: problog::Program) -> Result<Self, Error> {
        for evidence in &source.evidence {
            check_arity(&evidence.atom)?;
            if evidence.atom.arguments.iter().any(Term::is_variable) {
                let reason = "evidence cannot have variables";
                return Err(Error::invalid_input(quote_evidence(evidence), reason));
            }
        }
        for query in &source.queries {
            check_arity(&query.atom)?;
        }
        let builtin_uses = find_builtin_uses(&source)?;
        let compiled = CompiledProgram::new(&source.clauses)?;
        Ok(Self {
            source,
            compiled,
            builtin_uses,
            declared_relations: FxHashSet::default(),
        })
    }

    /// Parses `text` in ProbLog's syntax, then validates and compiles it.
    ///
    /// # Errors
    /// Returns [`Error::Syntax`] if `text` does not parse, or any error of [`Program::new`].
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::new(problog::parse(text)?)
    }

    /// Creates a program from the forward rules in `rules`. Each clause has its rule's weight, and
    /// inequalities that keep its entities distinct.
    ///
    /// # Errors
    /// Returns any error of [`Program::new`].
    pub fn from_rules(rules: &RuleSet) -> Result<Self, Error> {
        Self::new(rules.into())
    }

    /// Returns the clauses, evidence and queries of the program.
    pub fn source(&self) -> &problog::Program {
        &self.source
    }

    /// Replaces the program's queries with `atoms`.
    ///
    /// # Errors
    /// Returns [`Error::InvalidInput`] if an atom has more than 64 arguments.
    pub fn with_queries(mut self, atoms: impl IntoIterator<Item = Atom>) -> Result<Self, Error> {
        self.source.queries.clear();
        for atom in atoms {
            check_arity(&atom)?;
            self.source.queries.push(Query {
                atom,
                position: Position::default(),
            });
        }
        self.builtin_uses = find_builtin_uses(&self.source)?;
        Ok(self)
    }

    /// Declares `names` as binary relations of the data.
    ///
    /// A declared relation that has the name of a built-in, such as `member/2`, is false in a fact
    /// set that lacks it. Without the declaration, using it is an error.
    pub fn declare_relations(&mut self, names: impl IntoIterator<Item = String>) {
        self.declared_relations.extend(names);
    }

    /// Checks that the program uses no built-in or library predicate of ProbLog, except those that
    /// its clauses, a [declaration](Program::declare_relations) or `facts` define.
    /// [`Program::infer`] makes this check itself.
    ///
    /// # Errors
    /// Returns [`Error::UnsupportedBuiltin`] for the first use of such a predicate.
    pub fn check_builtins(&self, facts: &Facts) -> Result<(), Error> {
        for builtin in &self.builtin_uses {
            let is_declared = builtin.arity == 2 && self.declared_relations.contains(&builtin.name);
            if !is_declared && !facts.has_predicate(&builtin.name, builtin.arity) {
                return Err(builtin.to_error());
            }
        }
        Ok(())
    }

    /// Returns the variables that occur once in their statement, and so may be unquoted constants.
    pub fn find_singleton_variables(&self) -> Vec<SingletonVariable> {
        find_singleton_variables(&self.source)
    }

    /// Checks that none of `variables` has the name of a constant of the program or of `facts`.
    ///
    /// # Errors
    /// Returns [`Error::VariableNamedAsConstant`] for the first variable that does.
    pub fn check_variable_names(
        &self,
        variables: &[SingletonVariable],
        facts: &Facts,
    ) -> Result<(), Error> {
        let is_constant = |name: &str| {
            self.compiled.symbols.constants.contains(name) || facts.constants.get_id(name).is_some()
        };
        match variables
            .iter()
            .find(|variable| is_constant(&variable.name))
        {
            Some(variable) => Err(Error::VariableNamedAsConstant {
                statement: variable.statement.clone(),
                name: variable.name.clone(),
            }),
            None => Ok(()),
        }
    }

    /// Returns the predicates, as `name/arity`, that the program uses but that have no clause and
    /// no fact in any of `fact_sets`.
    ///
    /// Such a predicate is always false. That is normal for mined rules, but it can hide a typo.
    pub fn find_undefined_predicates<'a>(
        &'a self,
        fact_sets: impl IntoIterator<Item = &'a Facts>,
    ) -> BTreeSet<String> {
        let problog::Program {
            clauses,
            evidence,
            queries,
        } = &self.source;
        let get_signature = |atom: &'a Atom| (normalize_unicode(&atom.name), atom.arguments.len());
        let mut defined_signatures: FxHashSet<_> = clauses
            .iter()
            .map(|clause| get_signature(&clause.head))
            .collect();
        defined_signatures.extend(["true", "false", "fail"].map(|name| (name.into(), 0)));
        for facts in fact_sets {
            defined_signatures.extend(facts.entries.iter().map(|fact| {
                let name = facts.predicate_names.get_name(fact.predicate);
                (normalize_unicode(name), fact.arguments.len())
            }));
        }
        clauses
            .iter()
            .flat_map(Clause::iter_atoms)
            .chain(evidence.iter().map(|observation| &observation.atom))
            .chain(queries.iter().map(|query| &query.atom))
            .map(get_signature)
            .filter(|signature| !defined_signatures.contains(signature))
            .map(|(name, arity)| format!("{name}/{arity}"))
            .collect()
    }

    /// Returns the marginal of each ground instance of the queries, given `facts` and the evidence.
    /// The answers are sorted by atom.
    ///
    /// An atom that cannot be derived has an answer only if it is a ground query.
    ///
    /// # Errors
    /// - [`Error::InvalidInput`] if an option is out of range or a name in `facts` is ambiguous.
    /// - [`Error::UnsupportedBuiltin`] as for [`Program::check_builtins`].
    /// - [`Error::NotStratified`] if a ground atom depends on its own negation.
    /// - [`Error::ImpossibleEvidence`] if the evidence has probability 0.
    /// - [`Error::GroundingLimitExceeded`], [`Error::EvidenceNotSatisfied`] or
    ///   [`Error::ProofSearchLimitExceeded`] if that stage exhausts its budget.
    pub fn infer(&self, facts: &Facts, options: &Options) -> Result<Vec<Answer>, Error> {
        options.validate_ranges()?;
        self.check_builtins(facts)?;
        let ground_program =
            GroundProgram::new(&self.source, &self.compiled, facts, options.ground_limit)?;
        let network = self.build_network(&ground_program)?;
        let marginals = compute_marginals(&network, options)
            .map_err(|error| self.convert_evidence_error(error))?;
        let proofs_by_target = self.find_proofs(&ground_program, &network, options)?;
        let mut answers: Vec<_> = network
            .targets
            .iter()
            .zip(marginals)
            .zip(proofs_by_target)
            .map(|((&atom, marginal), proofs)| Answer {
                atom: ground_program.decode_atom(network.original_ids[atom]),
                probability: marginal.probability,
                error_bound: marginal.error_bound,
                method: marginal.method,
                proofs,
            })
            .collect();
        answers.sort_unstable_by(|left, right| left.atom.cmp(&right.atom));
        Ok(answers)
    }

    /// Sorts `ground_program` topologically, and checks that its negation is stratified.
    fn build_network(&self, ground_program: &GroundProgram) -> Result<GroundNetwork, Error> {
        let instances = &ground_program.query_instances;
        let targets: Vec<_> = instances
            .iter()
            .map(|instance| instance.atom as usize)
            .collect();
        let mut network = GroundNetwork::new(
            &ground_program.clauses,
            ground_program.atom_count(),
            &targets,
            &ground_program.evidence,
        );
        if let Some((clause, atom)) = network.find_negative_cycle()
            && let ClauseSource::ProgramClause(clause_index) = network.clauses[clause].source
        {
            let atom = ground_program.decode_atom(network.original_ids[atom]);
            return Err(Error::NotStratified {
                atom: atom.to_string(),
                clause: quote_clause(&self.source.clauses[clause_index as usize]),
            });
        }
        // Grounding assumes that every negated literal can be true, so it lists some impossible
        // atoms.
        let atom_bounds = compute_prior_bounds(&network);
        let mut is_ground_query = instances.iter().map(|instance| instance.is_ground_query);
        network
            .targets
            .retain(|&atom| is_ground_query.next() == Some(true) || atom_bounds[atom].upper);
        Ok(network)
    }

    /// Returns the `options.proofs` most probable proofs of each of `network.targets`.
    fn find_proofs(
        &self,
        ground_program: &GroundProgram,
        network: &GroundNetwork,
        options: &Options,
    ) -> Result<Vec<Vec<Proof>>, Error> {
        if options.proofs == 0 {
            return Ok(vec![Vec::new(); network.targets.len()]);
        }
        let negated_atoms: BTreeSet<_> = network
            .clauses
            .iter_literals(0..network.clauses.len())
            .filter(|literal| literal.is_negated())
            .map(|literal| literal.atom())
            .collect();
        let negated_atoms = Vec::from_iter(negated_atoms);
        let priors = compute_marginals(&network.extract_subnetwork(&negated_atoms, &[]), options)
            .map_err(|error| self.convert_evidence_error(error))?;
        let negation_probabilities: FxHashMap<_, _> = negated_atoms
            .into_iter()
            .zip(priors.iter().map(|prior| 1.0 - prior.probability))
            .collect();

        let search = ProofSearch::run(network, &negation_probabilities, options.proofs)?;
        let create_step = |atom: usize, weight, justification| ProofStep {
            atom: ground_program.decode_atom(network.original_ids[atom]),
            weight,
            kind: self.convert_justification(justification),
            premises: Vec::new(),
        };
        Ok(network
            .targets
            .iter()
            .map(|&atom| search.build_best_proofs(atom, options.proofs, &create_step))
            .collect())
    }

    fn convert_justification(&self, justification: Justification) -> StepKind {
        let clause_index = match justification {
            Justification::Negation => return StepKind::Negation,
            Justification::AlreadyProved => return StepKind::AlreadyProved,
            Justification::Clause(ClauseSource::GivenFact(index)) => {
                return StepKind::GivenFact {
                    fact_index: index as usize,
                };
            }
            Justification::Clause(ClauseSource::ProgramClause(index)) => index as usize,
        };
        let clause = &self.source.clauses[clause_index];
        if clause.body.is_empty() {
            return StepKind::ProgramFact {
                line: clause.position.line,
            };
        }
        // A mined weight has 16 significant digits, which would make the rule hard to read.
        let round_weight = |weight: f64| format!("{weight:.3e}").parse().unwrap_or(weight);
        let rounded_clause = Clause {
            probability: clause.probability.map(round_weight),
            ..clause.clone()
        };
        StepKind::Rule {
            rule: rounded_clause.to_string(),
            clause_index,
        }
    }

    fn convert_evidence_error(&self, error: EvidenceError) -> Error {
        let quote_observations = |observations: Vec<Observation>| {
            observations
                .iter()
                .map(|observation| {
                    quote_evidence(&self.source.evidence[observation.evidence_index])
                })
                .collect()
        };
        match error {
            EvidenceError::Impossible(observations) => Error::ImpossibleEvidence {
                evidence: quote_observations(observations),
            },
            EvidenceError::NotSatisfied(observations) => Error::EvidenceNotSatisfied {
                evidence: quote_observations(observations),
            },
        }
    }
}

fn check_arity(atom: &Atom) -> Result<(), Error> {
    if atom.arguments.len() > MAX_ARITY {
        let reason = format!("it has more than {MAX_ARITY} arguments");
        return Err(Error::invalid_input(format!("`{atom}`"), reason));
    }
    Ok(())
}
