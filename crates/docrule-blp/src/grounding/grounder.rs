//! Goal-directed grounding by tabling, with queues in place of recursion over goals.
//!
//! Each demanded goal starts a join for every rule whose head unifies with it. A join that reaches
//! a derived predicate demands that subgoal, consumes its current answers, and suspends until more
//! arrive. Each ground rule that can derive a demanded goal in some world is emitted exactly once.
//!
//! A join keeps its state in a frame: the rule's variable bindings, followed by the atom ids that
//! its positive and negated body literals have matched.
//!
//! A *goal* is an atom whose arguments may be unbound, and its *answers* are the ground atoms that
//! match it. A goal is *demanded* once a query, the evidence or a join needs its answers. A *world*
//! is a choice of which probabilistic clauses hold.

use std::{collections::VecDeque, mem, rc::Rc};

use rustc_hash::FxHashMap;

use super::{
    join_order::{JoinStage, plan_join_order},
    store::{AtomStore, compute_bound_mask},
};
use crate::{
    compile::{CompiledProgram, CompiledRule},
    ground_clause::{ClauseSource, GroundClauses, Literal},
    tuple::UNBOUND,
};

/// The ratio of the step limit to the size limit. A match attempt costs time but no memory.
const STEPS_PER_SIZE_UNIT: usize = 25;

/// The error for a size or step limit that was exceeded while a clause was being grounded.
pub(super) struct LimitExceeded {
    pub(super) clause_index: u32,
}

pub(super) struct Grounder<'a> {
    program: &'a CompiledProgram,
    pub(super) store: AtomStore,
    pub(super) clauses: GroundClauses,
    atom_states: Vec<AtomState>,
    goal_states: Vec<GoalState<'a>>,
    /// Join plans, keyed by the rule index and the bit mask of the goal's bound arguments.
    plan_cache: FxHashMap<(usize, u64), Rc<JoinPlan<'a>>>,
    /// The concatenated frames of the suspended joins.
    suspended_frames: Vec<u32>,
    /// The demanded goals whose rules have not been started.
    pending_goals: VecDeque<usize>,
    /// The derived atoms that joins cannot see yet.
    pending_atoms: VecDeque<u32>,
    scratch_tuple: Vec<u32>,
    /// The remaining memory budget, in ground clauses, suspended joins and goals.
    remaining_size: usize,
    remaining_steps: usize,
}

#[derive(Clone, Copy, Default)]
struct AtomState {
    is_derived: bool,
    /// Whether the atom is a fact of probability 1.
    is_certain: bool,
    /// The first goal that derived the atom. Every matching goal finds all of the atom's ground
    /// clauses, so those that other goals find are duplicates.
    owner_goal: Option<u32>,
}

#[derive(Default)]
struct GoalState<'a> {
    is_demanded: bool,
    /// The joins that wait for answers, each with its offset in [`Grounder::suspended_frames`].
    suspended_joins: Vec<(Join<'a>, usize)>,
}

struct JoinPlan<'a> {
    rule: &'a CompiledRule,
    stages: Vec<JoinStage>,
}

/// A rule that is being grounded for a goal, and whose stages before `stage_index` have matched.
#[derive(Clone)]
struct Join<'a> {
    plan: Rc<JoinPlan<'a>>,
    stage_index: u32,
    goal: u32,
}

impl<'a> Grounder<'a> {
    pub(super) fn new(
        program: &'a CompiledProgram,
        predicate_count: usize,
        size_limit: usize,
    ) -> Self {
        Self {
            program,
            store: AtomStore::new(predicate_count),
            clauses: GroundClauses::default(),
            atom_states: Vec::new(),
            goal_states: Vec::new(),
            plan_cache: FxHashMap::default(),
            suspended_frames: Vec::new(),
            pending_goals: VecDeque::new(),
            pending_atoms: VecDeque::new(),
            scratch_tuple: Vec::new(),
            // Atom ids and literal offsets must fit in 31 bits.
            remaining_size: size_limit.min(1 << 29),
            remaining_steps: size_limit.saturating_mul(STEPS_PER_SIZE_UNIT),
        }
    }

    /// Adds the ground atom `tuple` as a fact, unless `weight` is 0.
    pub(super) fn add_fact(&mut self, tuple: &[u32], weight: f64, source: ClauseSource) {
        if weight > 0.0 {
            let atom = self.store.intern_atom(tuple);
            self.get_atom_state(atom).is_certain |= weight == 1.0;
            self.clauses.push(atom as u32, weight, source, []);
            self.mark_derived(atom);
        }
    }

    /// Requests all answers of the goal `tuple`, and returns the goal's id.
    pub(super) fn demand_goal(&mut self, tuple: &[u32]) -> usize {
        let goal = self.store.intern_goal(tuple);
        if self.program.has_rules(tuple[0]) {
            self.goal_states
                .resize_with(self.store.goal_count(), GoalState::default);
            if !mem::replace(&mut self.goal_states[goal].is_demanded, true) {
                self.pending_goals.push_back(goal);
            }
        }
        goal
    }

    /// Runs until every demanded goal has all of its answers.
    pub(super) fn run_to_fixpoint(&mut self) -> Result<(), LimitExceeded> {
        let mut answered_goals = Vec::new();
        let mut frame = Vec::new();
        loop {
            if let Some(atom) = self.pending_atoms.pop_front() {
                self.store.publish_atom(atom, &mut answered_goals);
                self.resume_joins(atom, &answered_goals, &mut frame)?;
            } else if let Some(goal) = self.pending_goals.pop_front() {
                self.start_joins(goal, &mut frame)?;
            } else {
                return Ok(());
            }
        }
    }

    /// Passes the newly published `atom` to the joins that are suspended on `answered_goals`.
    fn resume_joins(
        &mut self,
        atom: u32,
        answered_goals: &[usize],
        frame: &mut Vec<u32>,
    ) -> Result<(), LimitExceeded> {
        // The counts are taken first, because a join that suspends later has already seen `atom`.
        let join_counts: Vec<_> = answered_goals
            .iter()
            .filter_map(|&goal| Some((goal, self.goal_states.get(goal)?.suspended_joins.len())))
            .collect();
        for (goal, join_count) in join_counts {
            for index in 0..join_count {
                let (join, frame_offset) = self.goal_states[goal].suspended_joins[index].clone();
                let frame_length = compute_frame_length(join.plan.rule);
                frame.clear();
                frame.extend(&self.suspended_frames[frame_offset..][..frame_length]);
                self.match_atom(&join, atom, frame)?;
            }
        }
        Ok(())
    }

    /// Starts a join for each rule whose head unifies with `goal`, unless a more general goal is
    /// demanded and so will find the same answers.
    fn start_joins(&mut self, goal: usize, frame: &mut Vec<u32>) -> Result<(), LimitExceeded> {
        let goal_states = &self.goal_states;
        let is_demanded =
            |goal: usize| goal_states.get(goal).is_some_and(|state| state.is_demanded);
        if self.store.has_subsuming_goal(goal, is_demanded) {
            return Ok(());
        }
        let program = self.program;
        let goal_tuple = self.store.get_goal_tuple(goal).to_vec();
        for rule_index in program.find_candidate_rules(&goal_tuple) {
            let rule = &program.rules[rule_index];
            charge_budget(&mut self.remaining_steps, 1, rule)?;
            frame.clear();
            frame.resize(compute_frame_length(rule), UNBOUND);
            if rule.weight > 0.0 && rule.head.unify_with(&goal_tuple, frame) {
                let plan = self
                    .plan_cache
                    .entry((rule_index, compute_bound_mask(&goal_tuple)))
                    .or_insert_with(|| {
                        let bindings = &frame[..rule.variable_count];
                        let is_bound = bindings.iter().map(|&value| value != UNBOUND).collect();
                        let stages = plan_join_order(rule, is_bound);
                        Rc::new(JoinPlan { rule, stages })
                    });
                let join = Join {
                    plan: Rc::clone(plan),
                    stage_index: 0,
                    goal: goal as u32,
                };
                self.advance_join(join, frame)?;
            }
        }
        Ok(())
    }

    /// Runs the current stage of `join`, or emits its ground clause if no stage remains.
    fn advance_join(&mut self, join: Join<'a>, frame: &mut [u32]) -> Result<(), LimitExceeded> {
        let JoinPlan { rule, stages } = &*join.plan;
        let remaining_stages = &stages[join.stage_index as usize..];
        // The frame still has the bindings from the previous match of these stages.
        for stage in remaining_stages {
            stage.clear_bindings(frame);
        }
        let violates_inequality = rule.inequalities.iter().any(|[left, right]| {
            let left_constant = left.resolve_constant(frame);
            left_constant == right.resolve_constant(frame) && left_constant != UNBOUND
        });
        if violates_inequality {
            return Ok(());
        }
        let Some(stage) = remaining_stages.first() else {
            return self.emit_clause(rule, join.goal, frame);
        };

        let pattern = &rule.positive_atoms[stage.literal_index];
        let mut subgoal_tuple = mem::take(&mut self.scratch_tuple);
        pattern.instantiate_into(frame, &mut subgoal_tuple);
        let previous_goal_count = self.store.goal_count();
        let subgoal = self.demand_goal(&subgoal_tuple);
        self.scratch_tuple = subgoal_tuple;
        if self.program.has_rules(pattern.predicate) {
            charge_budget(&mut self.remaining_size, compute_frame_cost(frame), rule)?;
            self.goal_states[subgoal]
                .suspended_joins
                .push((join.clone(), self.suspended_frames.len()));
            self.suspended_frames.extend(&*frame);
        } else if subgoal >= previous_goal_count {
            charge_budget(&mut self.remaining_size, 1, rule)?;
        }
        for index in 0..self.store.get_answers(subgoal).len() {
            self.match_atom(&join, self.store.get_answers(subgoal)[index], frame)?;
        }
        Ok(())
    }

    /// Unifies the current literal of `join` with `atom`, and on success runs the next stage.
    fn match_atom(
        &mut self,
        join: &Join<'a>,
        atom: u32,
        frame: &mut [u32],
    ) -> Result<(), LimitExceeded> {
        let rule = join.plan.rule;
        let stage = &join.plan.stages[join.stage_index as usize];
        charge_budget(&mut self.remaining_steps, compute_frame_cost(frame), rule)?;
        stage.clear_bindings(frame);
        let pattern = &rule.positive_atoms[stage.literal_index];
        if pattern.unify_with(&self.store.atoms[atom as usize], frame) {
            frame[rule.variable_count + stage.literal_index] = atom;
            let next_join = Join {
                stage_index: join.stage_index + 1,
                ..join.clone()
            };
            self.advance_join(next_join, frame)?;
        }
        Ok(())
    }

    /// Stores the ground instance of `rule` in `frame`, unless it negates a certain fact or another
    /// goal than `goal` owns its head.
    fn emit_clause(
        &mut self,
        rule: &CompiledRule,
        goal: u32,
        frame: &mut [u32],
    ) -> Result<(), LimitExceeded> {
        let first_negated_offset = rule.variable_count + rule.positive_atoms.len();
        for (pattern, offset) in rule.negated_atoms.iter().zip(first_negated_offset..) {
            pattern.instantiate_into(frame, &mut self.scratch_tuple);
            let atom = self.store.intern_atom(&self.scratch_tuple);
            if self.get_atom_state(atom).is_certain {
                return Ok(());
            }
            frame[offset] = atom as u32;
            if self.program.has_rules(pattern.predicate) {
                self.demand_goal(&self.scratch_tuple.clone());
            }
        }
        rule.head.instantiate_into(frame, &mut self.scratch_tuple);
        let head = self.store.intern_atom(&self.scratch_tuple);
        if *self.get_atom_state(head).owner_goal.get_or_insert(goal) == goal {
            charge_budget(&mut self.remaining_size, compute_frame_cost(frame), rule)?;
            let body = (rule.variable_count..frame.len())
                .map(|offset| Literal::new(frame[offset], offset >= first_negated_offset));
            let source = ClauseSource::ProgramClause(rule.clause_index);
            self.clauses.push(head as u32, rule.weight, source, body);
            self.mark_derived(head);
        }
        Ok(())
    }

    fn mark_derived(&mut self, atom: usize) {
        if !mem::replace(&mut self.get_atom_state(atom).is_derived, true) {
            self.pending_atoms.push_back(atom as u32);
        }
    }

    fn get_atom_state(&mut self, atom: usize) -> &mut AtomState {
        self.atom_states
            .resize(self.store.atoms.len(), AtomState::default());
        &mut self.atom_states[atom]
    }
}

fn compute_frame_length(rule: &CompiledRule) -> usize {
    rule.variable_count + rule.positive_atoms.len() + rule.negated_atoms.len()
}

/// Returns the budget units for storing or matching `frame`, which grow with the rule's length.
fn compute_frame_cost(frame: &[u32]) -> usize {
    1 + frame.len() / 16
}

/// Subtracts `cost` from `budget`, or returns an error that identifies `rule`.
fn charge_budget(
    budget: &mut usize,
    cost: usize,
    rule: &CompiledRule,
) -> Result<(), LimitExceeded> {
    *budget = budget.checked_sub(cost).ok_or(LimitExceeded {
        clause_index: rule.clause_index,
    })?;
    Ok(())
}
