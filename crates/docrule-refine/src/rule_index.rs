//! The refiner's rules, indexed by body so that one join over a document's facts grounds them all.

use docrule_data::Vocabulary;
use docrule_rules::{Atom, BodyTrie, DirectedRelation, Direction, Rule, WeightSortedGraph};
use rustc_hash::FxHashSet;

use crate::{fact::FactIds, rule_mining::MinedRules};

#[derive(Debug, Clone, Default)]
pub(crate) struct RuleIndex {
    /// The constraints, followed by the soft rules. A rule's id is its index here.
    pub rules: Vec<Rule>,
    constraint_count: usize,
    /// The numeric form of each of `rules`.
    pub compiled_rules: Vec<CompiledRule>,
    /// For each relation id, the ids of the reverse rules that have it as their head.
    pub reverse_rules_by_relation: Vec<Vec<u32>>,
    all_bodies: BodyTrie<RuleGroup>,
    constraint_bodies: BodyTrie<RuleGroup>,
    /// The head relation and the body of each rule with one atom.
    linked_relations: FxHashSet<(u32, DirectedRelation)>,
}

/// The way in which the refiner uses a rule.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RuleKind {
    /// The body is evidence for the head.
    Soft,
    /// The body is evidence for the head, and the output must also satisfy the rule.
    Constraint,
    /// The absence of the body is evidence against the head.
    Reverse,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct CompiledRule {
    pub head_relation: u32,
    pub weight: f32,
    pub kind: RuleKind,
}

/// An instance of a rule whose premises are all among a document's candidates.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Grounding {
    pub rule_id: u32,
    pub conclusion: FactIds,
    /// The candidate indices of the premises. A body of one atom has its premise twice.
    pub premises: [u32; 2],
    /// The product of the probabilities of the distinct premises.
    pub body_probability: f32,
}

/// The subset of the rules to ground.
#[derive(Debug, Clone, Copy)]
pub(crate) enum RuleScope {
    All,
    Constraints,
}

/// The minimum [`Grounding::body_probability`], by the length of the rule's body.
#[derive(Debug, Clone, Copy)]
pub(crate) struct MinBodyProbability {
    pub one_atom: f32,
    /// It must be at least `one_atom`.
    pub two_atoms: f32,
}

/// The ids of the rules that share a body.
#[derive(Debug, Clone, Default)]
struct RuleGroup {
    untyped: Vec<u32>,
    /// Each id follows the type ids that the rule requires of its head and tail entities.
    typed: Vec<([u32; 2], u32)>,
}

impl Grounding {
    /// Returns the candidate indices of the premises, without the repetition for a one-atom body.
    pub fn get_distinct_premises(&self) -> &[u32] {
        let [first, second] = self.premises;
        &self.premises[..if first == second { 1 } else { 2 }]
    }
}

impl RuleIndex {
    /// Indexes `mined_rules`, or returns a message that names an unsupported rule.
    pub fn new(
        mined_rules: MinedRules,
        relations: &Vocabulary,
        entity_types: &Vocabulary,
    ) -> Result<Self, String> {
        let mut index = Self {
            constraint_count: mined_rules.constraints.len(),
            reverse_rules_by_relation: vec![Vec::new(); relations.len()],
            ..Self::default()
        };
        let mut rules = mined_rules.constraints;
        rules.extend(mined_rules.soft_rules);
        for rule in &rules {
            if index.insert_rule(rule, relations, entity_types).is_none() {
                return Err(format!(
                    "a rule for {:?} is not a chain of one or two atoms over the listed relations \
                     and types, with a weight from 0 to 1",
                    rule.head
                ));
            }
        }
        Ok(Self { rules, ..index })
    }

    pub fn constraints(&self) -> &[Rule] {
        &self.rules[..self.constraint_count]
    }

    pub fn soft_rules(&self) -> &[Rule] {
        &self.rules[self.constraint_count..]
    }

    /// Returns whether a one-atom rule has `relation` as its head and `other` as its body, so that
    /// the two are expected to hold together on one entity pair.
    pub fn are_linked(&self, relation: u32, other: DirectedRelation) -> bool {
        self.linked_relations.contains(&(relation, other))
    }

    /// Calls `visit` with each grounding over `facts` of a rule in `scope` that reaches
    /// `min_probability`. `entity_types` has the type id of each entity of the document.
    pub fn for_each_grounding(
        &self,
        scope: RuleScope,
        facts: &[FactIds],
        probabilities: &[f32],
        min_probability: MinBodyProbability,
        entity_types: &[u32],
        mut visit: impl FnMut(Grounding, CompiledRule),
    ) {
        let bodies = match scope {
            RuleScope::All => &self.all_bodies,
            RuleScope::Constraints => &self.constraint_bodies,
        };
        let entity_count = entity_types.len();
        let graph =
            WeightSortedGraph::new(entity_count, facts, probabilities, min_probability.one_atom);
        graph.for_each_grounding(bodies, min_probability.two_atoms, |group, chain| {
            let pair_types = [chain.head, chain.tail].map(|entity| entity_types[entity as usize]);
            let typed_rules = group
                .typed
                .iter()
                .filter_map(|(types, rule_id)| (*types == pair_types).then_some(rule_id));
            for &rule_id in group.untyped.iter().chain(typed_rules) {
                let rule = self.compiled_rules[rule_id as usize];
                let grounding = Grounding {
                    rule_id,
                    conclusion: [chain.head, rule.head_relation, chain.tail],
                    premises: chain.fact_indices,
                    body_probability: chain.weight,
                };
                visit(grounding, rule);
            }
        });
    }

    /// Indexes `rule` under the next id, or returns `None` if it is unsupported.
    fn insert_rule(
        &mut self,
        rule: &Rule,
        relations: &Vocabulary,
        entity_types: &Vocabulary,
    ) -> Option<()> {
        let weight = rule.weight() as f32;
        if !rule.is_chain() || !(1..=2).contains(&rule.body.len()) || !(0.0..=1.0).contains(&weight)
        {
            return None;
        }
        let convert_atom = |atom: &Atom| DirectedRelation::from_atom(atom, relations);
        let body: Vec<_> = rule.body.iter().map(convert_atom).collect::<Option<_>>()?;
        let head_relation = relations.get_id(&rule.head)?;
        let pair_types = match &rule.entity_types {
            Some((head_type, tail_type)) => Some([
                entity_types.get_id(head_type)?,
                entity_types.get_id(tail_type)?,
            ]),
            None => None,
        };
        let rule_id = self.compiled_rules.len() as u32;
        let kind = match rule.direction {
            Direction::Reverse => RuleKind::Reverse,
            Direction::Forward if (rule_id as usize) < self.constraint_count => {
                RuleKind::Constraint
            }
            Direction::Forward => RuleKind::Soft,
        };

        self.compiled_rules.push(CompiledRule {
            head_relation,
            weight,
            kind,
        });
        if let [atom] = body[..] {
            self.linked_relations.insert((head_relation, atom));
        }
        let insert_body = |bodies: &mut BodyTrie<RuleGroup>| {
            let group = bodies.get_or_insert_default(body.iter().copied());
            match pair_types {
                Some(types) => group.typed.push((types, rule_id)),
                None => group.untyped.push(rule_id),
            }
        };
        insert_body(&mut self.all_bodies);
        match kind {
            RuleKind::Constraint => insert_body(&mut self.constraint_bodies),
            RuleKind::Reverse => {
                self.reverse_rules_by_relation[head_relation as usize].push(rule_id)
            }
            RuleKind::Soft => {}
        }
        Some(())
    }
}
