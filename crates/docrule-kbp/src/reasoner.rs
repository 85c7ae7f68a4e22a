//! Inference of new fills from extracted fills, with a Bayesian Logic Program.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use docrule_blp::{Answer, Facts, Options, Program, ProofStep, StepKind};
use docrule_data::Triples;
use docrule_rules::problog::{self, Atom, Clause, Literal, Term};

use crate::{
    error::{Error, SkippedQuery},
    inference::{Inference, InferenceResults},
    names::extract_surface_form,
    premise::{Premise, build_citation},
    query::Query,
    response::{Fill, Response, round_confidence},
    setup::Setup,
    slots::{Slots, extract_type_prefix},
};

/// The guard `may_have(entity, slot)` is true if the entity has an extracted fill for one of the
/// slot's [prerequisites](crate::Slot::prerequisites).
const GUARD_PREDICATE: &str = "may_have";

/// An inference engine for rules over slots, with background knowledge about places.
#[derive(Debug, Clone)]
pub struct Reasoner<'a> {
    setup: &'a Setup,
    program: Program,
    /// The [key](format_rule_key) of each clause of `program`.
    rule_keys: Vec<String>,
    /// The background facts, keyed by the canonical name of their subject.
    background_facts: HashMap<String, Vec<Premise>>,
}

/// The entity and the slots that one inference call is about.
pub(crate) struct InferenceTarget<'a> {
    pub query_id: &'a str,
    /// The name of the entity in the premises. It is `query_id` if the query has no unique name.
    pub entity_name: &'a str,
    pub slots: Vec<&'a str>,
}

impl InferenceTarget<'_> {
    fn has_name(&self) -> bool {
        self.entity_name != self.query_id
    }
}

impl<'a> Reasoner<'a> {
    /// Creates a reasoner from `rules`. Of rules that differ only in weight or inequalities, it
    /// keeps the first.
    ///
    /// Rules are guarded: none fills a slot whose [prerequisites](crate::Slot::prerequisites) are
    /// not met, or uses such a fill as a premise.
    ///
    /// # Errors
    /// Returns [`Error::UnknownRelation`] if a rule uses a predicate that is not a slot, a helper
    /// relation or the head of a rule, and [`Error::Inference`] if a rule is unsafe or invalid.
    pub fn new(setup: &'a Setup, rules: Vec<Clause>) -> Result<Self, Error> {
        Self::compile_rules(setup, rules, true)
    }

    /// Creates a reasoner that ignores the slots' prerequisites, as Bentor et al. did. It can infer
    /// a place of death for a living person.
    ///
    /// # Errors
    /// Returns the same errors as [`Reasoner::new`].
    pub fn new_unguarded(setup: &'a Setup, rules: Vec<Clause>) -> Result<Self, Error> {
        Self::compile_rules(setup, rules, false)
    }

    fn compile_rules(
        setup: &'a Setup,
        mut clauses: Vec<Clause>,
        is_guarded: bool,
    ) -> Result<Self, Error> {
        let mut distinct_keys = HashSet::new();
        clauses.retain(|clause| distinct_keys.insert(format_rule_key(clause)));
        let rule_keys = clauses.iter().map(format_rule_key).collect();
        check_relations(&clauses, &setup.slots)?;
        if is_guarded {
            add_guards(&mut clauses, &setup.slots);
        }
        let relations: HashSet<String> = clauses
            .iter()
            .flat_map(Clause::iter_atoms)
            .map(|atom| atom.name.clone())
            .collect();
        let mut program = Program::new(problog::Program {
            clauses,
            ..problog::Program::default()
        })?;
        program.declare_relations(relations);
        let mut reasoner = Self {
            setup,
            program,
            rule_keys,
            background_facts: HashMap::new(),
        };
        for fact in &setup.gazetteer.facts {
            reasoner.add_background_fact(fact.clone());
        }
        Ok(reasoner)
    }

    /// Adds the helper relations in `mapped_triples` as background facts, such as the country of a
    /// city. The triples come from [`Mapping::map_triples`](crate::Mapping::map_triples).
    ///
    /// If several places have the same name, their objects are equally probable. A subject and
    /// relation that already have a background fact are skipped.
    pub fn with_background(mut self, mapped_triples: &Triples) -> Self {
        let mut objects_by_pair = BTreeMap::<_, BTreeSet<_>>::new();
        for [subject, relation, object] in mapped_triples.iter() {
            if self.setup.slots.get(relation).is_none() {
                objects_by_pair
                    .entry((extract_surface_form(subject), relation))
                    .or_default()
                    .insert(extract_surface_form(object));
            }
        }
        for ((subject, relation), objects) in objects_by_pair {
            let existing_facts = self.background_facts.get(&self.canonicalize_name(&subject));
            if existing_facts.is_none_or(|facts| facts.iter().all(|fact| fact.relation != relation))
            {
                let probability = 1.0 / objects.len() as f64;
                for object in &objects {
                    self.add_background_fact(Premise::new(&subject, relation, object, probability));
                }
            }
        }
        self
    }

    /// Returns the fills that follow from `response`, by descending confidence within each slot of
    /// each query.
    ///
    /// `queries` may be empty. They supply the slots to ignore, and entity names, through which the
    /// fills of one query can support inferences for another.
    ///
    /// # Errors
    /// Returns [`Error::SkippedQuery`] if a query exceeds a limit, and any error of
    /// [`Reasoner::infer_within_limits`].
    pub fn infer(&self, response: &Response, queries: &[Query]) -> Result<Vec<Inference>, Error> {
        let results = self.infer_within_limits(response, queries)?;
        match results.skipped_queries.into_iter().next() {
            Some(skipped_query) => Err(skipped_query.into()),
            None => Ok(results.inferences),
        }
    }

    /// Runs inference as [`Reasoner::infer`] does, but records a query that exceeds a limit and
    /// continues with the next.
    ///
    /// # Errors
    /// Returns [`Error::Inference`] if a confidence is not from 0 to 1, or if the rules cannot be
    /// evaluated, for example because their negation is not stratified.
    pub fn infer_within_limits(
        &self,
        response: &Response,
        queries: &[Query],
    ) -> Result<InferenceResults, Error> {
        let mut targets = self.create_targets(queries);
        let mut premises_by_query = HashMap::<_, Vec<_>>::new();
        // For each canonical filler, the names of the query entities that have it.
        let mut subjects_by_filler = HashMap::<_, Vec<_>>::new();
        for (row, fill) in response.fills() {
            let target = targets.entry(&row.query_id).or_insert_with(|| {
                let entity_type = extract_type_prefix(&row.slot);
                InferenceTarget {
                    query_id: &row.query_id,
                    entity_name: &row.query_id,
                    slots: self.setup.slots.list_names_for_type(entity_type).collect(),
                }
            });
            // A query id is not a valid filler, so only a named query can fill another's slot.
            if target.has_name() {
                subjects_by_filler
                    .entry(self.canonicalize_name(&fill.filler))
                    .or_default()
                    .push(target.entity_name);
            }
            let premise =
                Premise::new(target.entity_name, &row.slot, &fill.filler, fill.confidence)
                    .with_provenance(fill.provenance.clone());
            premises_by_query
                .entry(target.query_id)
                .or_default()
                .push(premise);
        }
        let query_ids_by_name: HashMap<_, _> = targets
            .values()
            .filter(|target| target.has_name())
            .map(|target| (self.canonicalize_name(target.entity_name), target.query_id))
            .collect();
        let get_premises = |query_id: &str| premises_by_query.get(query_id).into_iter().flatten();

        // Each query is solved separately, with only its neighbors' fills, so the time is linear in
        // the number of queries.
        let mut results = InferenceResults::default();
        for target in targets.values() {
            let filler_names = get_premises(target.query_id).map(|premise| premise.object.as_str());
            let subject_names = subjects_by_filler.get(&self.canonicalize_name(target.entity_name));
            let mut neighbor_ids: BTreeSet<_> = filler_names
                .chain(subject_names.into_iter().flatten().copied())
                .filter_map(|name| {
                    query_ids_by_name
                        .get(&self.canonicalize_name(name))
                        .copied()
                })
                .collect();
            neighbor_ids.remove(target.query_id);
            let premises: Vec<_> = std::iter::once(target.query_id)
                .chain(neighbor_ids)
                .flat_map(get_premises)
                .cloned()
                .collect();
            results.add_result(self.infer_for_target(&premises, target))?;
        }
        Ok(results)
    }

    /// Returns a target for each of `queries`, keyed by id. Queries that share a name use their ids
    /// as entity names, so that they stay distinct.
    fn create_targets<'b>(
        &'b self,
        queries: &'b [Query],
    ) -> BTreeMap<&'b str, InferenceTarget<'b>> {
        let mut name_counts = HashMap::<_, usize>::new();
        for query in queries {
            *name_counts
                .entry(self.canonicalize_name(&query.name))
                .or_default() += 1;
        }
        let mut targets = BTreeMap::new();
        for query in queries {
            let has_unique_name = name_counts[&self.canonicalize_name(&query.name)] == 1;
            let target = InferenceTarget {
                query_id: &query.id,
                entity_name: if has_unique_name {
                    &query.name
                } else {
                    &query.id
                },
                slots: query.iter_requested_slots(&self.setup.slots).collect(),
            };
            targets.insert(query.id.as_str(), target);
        }
        targets
    }

    /// Returns the new fills for `target` that follow from `extracted_premises` and the background
    /// facts, sorted by slot and then by descending confidence.
    pub(crate) fn infer_for_target(
        &self,
        extracted_premises: &[Premise],
        target: &InferenceTarget,
    ) -> Result<Vec<Inference>, Error> {
        let premises = self.append_background_facts(extracted_premises);
        // The constant for an entity is its first spelling, so that proofs are readable.
        let mut constants_by_name = HashMap::new();
        let argument_names = premises
            .iter()
            .flat_map(|premise| [premise.subject.as_str(), &premise.object]);
        for name in std::iter::once(target.entity_name).chain(argument_names) {
            constants_by_name
                .entry(self.canonicalize_name(name))
                .or_insert(name);
        }
        let get_constant = |name: &str| constants_by_name[&self.canonicalize_name(name)];

        // The index of each premise is also its index in `facts`. The guards come after them.
        let mut facts = Facts::default();
        let mut premise_triples = HashSet::new();
        for premise in &premises {
            let subject = get_constant(&premise.subject);
            let object = get_constant(&premise.object);
            facts.add(&premise.relation, &[subject, object], premise.confidence)?;
            premise_triples.insert([subject, &premise.relation, object]);
        }
        let filled_slots: BTreeSet<_> = extracted_premises
            .iter()
            .map(|premise| (get_constant(&premise.subject), &premise.relation))
            .collect();
        for (slot_name, slot) in self.setup.slots.iter() {
            let eligible_entities: BTreeSet<_> = filled_slots
                .iter()
                .filter(|(_, filled_slot)| slot.prerequisites.contains(filled_slot))
                .map(|&(entity, _)| entity)
                .collect();
            for entity in eligible_entities {
                facts.add(GUARD_PREDICATE, &[entity, slot_name], 1.0)?;
            }
        }

        let entity = target.entity_name;
        let convert_answer = |answer: Answer| {
            let filler = answer.atom.arguments[1].name();
            if filler == entity || premise_triples.contains(&[entity, &answer.atom.name, filler]) {
                return None;
            }
            let proof = answer.proofs.into_iter().next()?;
            let StepKind::Rule { clause_index, .. } = proof.root.kind else {
                return None;
            };
            let proof_premises: Vec<_> = collect_fact_indices(&proof.root)
                .into_iter()
                .filter_map(|fact_index| premises.get(fact_index).copied())
                .collect();
            let citation = build_citation(
                &proof_premises,
                |name| get_constant(name) == entity,
                |name| get_constant(name) == filler,
            )?;
            Some(Inference {
                query_id: target.query_id.to_owned(),
                slot: answer.atom.name.clone(),
                fill: Fill {
                    filler: citation.filler_spelling.unwrap_or(filler).to_owned(),
                    confidence: round_confidence(answer.probability),
                    provenance: citation.provenance,
                },
                rule: self.rule_keys[clause_index].clone(),
                proof,
                document_ids: proof_premises
                    .iter()
                    .filter_map(|premise| Some(premise.provenance.as_ref()?.document_id.clone()))
                    .collect(),
            })
        };
        let answers = self.query_slots(&facts, target, premises.len())?;
        let mut inferences: Vec<_> = answers.into_iter().filter_map(convert_answer).collect();
        inferences.sort_by(|left, right| {
            let by_confidence = right.fill.confidence.total_cmp(&left.fill.confidence);
            left.slot.cmp(&right.slot).then(by_confidence)
        });
        Ok(inferences)
    }

    /// Runs the query `slot(entity, _)` on `facts` for each slot of `target`. An exceeded limit
    /// becomes a [`SkippedQuery`] that reports `premise_count`.
    fn query_slots(
        &self,
        facts: &Facts,
        target: &InferenceTarget,
        premise_count: usize,
    ) -> Result<Vec<Answer>, Error> {
        // A program without queries would return every atom.
        if target.slots.is_empty() {
            return Ok(Vec::new());
        }
        let atoms = target.slots.iter().map(|&slot| {
            Atom::binary(
                slot,
                Term::Constant(target.entity_name.into()),
                Term::Anonymous,
            )
        });
        let program = self.program.clone().with_queries(atoms)?;
        let options = Options {
            proofs: 1,
            ..Options::for_documents()
        };
        program.infer(facts, &options).map_err(|error| {
            let limit = match error {
                docrule_blp::Error::GroundingLimitExceeded { limit, clause } => {
                    format!("the grounding limit of {limit} at {clause}")
                }
                docrule_blp::Error::ProofSearchLimitExceeded => {
                    "the step limit of the proof search".to_owned()
                }
                error => return Error::Inference(error),
            };
            Error::SkippedQuery(SkippedQuery {
                query_id: target.query_id.to_owned(),
                premise_count,
                limit,
            })
        })
    }

    /// Returns `extracted_premises`, followed by the background facts that are reachable from their
    /// objects, in breadth-first order.
    fn append_background_facts<'b>(
        &'b self,
        extracted_premises: &'b [Premise],
    ) -> Vec<&'b Premise> {
        let mut premises = Vec::from_iter(extracted_premises);
        let mut visited_names = HashSet::new();
        let mut next_index = 0;
        while let Some(premise) = premises.get(next_index) {
            let name = self.canonicalize_name(&premise.object);
            if let Some(facts) = self.background_facts.get(&name)
                && visited_names.insert(name)
            {
                premises.extend(facts);
            }
            next_index += 1;
        }
        premises
    }

    fn add_background_fact(&mut self, fact: Premise) {
        let subject = self.canonicalize_name(&fact.subject);
        self.background_facts.entry(subject).or_default().push(fact);
    }

    fn canonicalize_name(&self, name: &str) -> String {
        self.setup.gazetteer.canonicalize_name(name)
    }
}

/// Checks that every atom of `clauses` is a binary slot or helper relation, or the head of a
/// clause.
fn check_relations(clauses: &[Clause], slots: &Slots) -> Result<(), Error> {
    let head_names: HashSet<_> = clauses.iter().map(|clause| &clause.head.name).collect();
    // A rule file may define its own predicates, but a name with a colon is meant to be a slot.
    let is_defined = |atom: &Atom| match slots.get_slot_or_helper(&atom.name) {
        Some(_) => atom.arguments.len() == 2,
        None => !atom.name.contains(':') && head_names.contains(&atom.name),
    };
    for clause in clauses {
        if let Some(atom) = clause.iter_atoms().find(|atom| !is_defined(atom)) {
            return Err(Error::UnknownRelation {
                rule: format_rule_key(clause),
                relation: format!("{}/{}", atom.name, atom.arguments.len()),
            });
        }
    }
    Ok(())
}

/// Appends a [`GUARD_PREDICATE`] literal to each clause whose head is a slot with prerequisites.
fn add_guards(clauses: &mut [Clause], slots: &Slots) {
    for Clause { head, body, .. } in clauses {
        if slots
            .get(&head.name)
            .is_some_and(|slot| !slot.prerequisites.is_empty())
        {
            let entity = head.arguments[0].clone();
            let slot = Term::Constant(head.name.clone());
            body.push(Literal::Positive(Atom::binary(
                GUARD_PREDICATE,
                entity,
                slot,
            )));
        }
    }
}

/// Returns the text that identifies a rule: `clause` without its weight, and without its
/// inequalities, which mined rules have and handwritten rules may omit.
fn format_rule_key(clause: &Clause) -> String {
    let mut clause = clause.clone();
    clause.probability = None;
    clause
        .body
        .retain(|literal| !matches!(literal, Literal::NotEqual(..)));
    clause.to_string()
}

/// Returns the indices of the given facts at the leaves of `step`, from left to right.
fn collect_fact_indices(step: &ProofStep) -> Vec<usize> {
    match step.kind {
        StepKind::GivenFact { fact_index } => vec![fact_index],
        _ => step
            .premises
            .iter()
            .flat_map(collect_fact_indices)
            .collect(),
    }
}
