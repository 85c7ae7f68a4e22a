//! Finds the facts that support a rule, and those that contradict it.

use std::fmt;

use docrule_rules::{DirectedRelation, Direction, Rule};
use rustc_hash::FxHashSet;

use crate::{
    facts::Facts,
    template::{Constants, Template},
};

/// A sample of the entity pairs that make up a rule's counts.
///
/// It displays one line per example, prefixed with `+` if it supports the rule and `-` otherwise.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Examples<'a> {
    /// Pairs for which both the body and the head hold.
    pub supporting: Vec<Example<'a>>,
    /// Pairs for which the rule's premise holds and its conclusion does not.
    pub contradicting: Vec<Example<'a>>,
}

/// A rule instantiated for one pair of entities.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Example<'a> {
    /// The title of the document, or `None` for a knowledge graph.
    pub document_title: Option<&'a str>,
    /// The rule's head for this pair.
    pub head: NamedFact<'a>,
    /// Whether the head is among the facts.
    pub is_head_true: bool,
    /// The facts of one path that satisfies the body, or none if there is no such path.
    pub body: Vec<NamedFact<'a>>,
}

/// The fact `relation(subject, object)`, with names instead of ids.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NamedFact<'a> {
    /// The name of the relation.
    pub relation: &'a str,
    /// The name of the first argument.
    pub subject: &'a str,
    /// The name of the second argument.
    pub object: &'a str,
}

/// Accumulates the examples of one rule.
struct ExampleCollector<'a, 't> {
    facts: &'a Facts,
    rule: &'a Rule,
    template: &'t Template,
    max_supporting_count: usize,
    max_contradicting_count: usize,
    examples: Examples<'a>,
}

/// Finds the first `limit` entity pairs in `facts` that support `rule`, and the first `limit` that
/// contradict it.
pub fn find_examples<'a>(facts: &'a Facts, rule: &'a Rule, limit: usize) -> Examples<'a> {
    let graph = facts.graph();
    let template = Template::from_rule(rule, facts);
    // The rule's counts bound the number of examples, which lets the search stop early.
    let apply_limit = |count: Option<u64>| count.map_or(limit, |count| limit.min(count as usize));
    let counterexample_count = rule
        .total
        .zip(rule.support)
        .map(|(total, support)| total.saturating_sub(support));
    let mut collector = ExampleCollector {
        facts,
        rule,
        template: &template,
        max_supporting_count: apply_limit(rule.support),
        max_contradicting_count: apply_limit(counterexample_count),
        examples: Examples::default(),
    };

    let mut visited_entities = FxHashSet::default();
    if let Some(Constants { entity, end }) = template.constants {
        graph.for_each_anchored_path(&template.body, entity, end, |path| {
            if visited_entities.insert(path[0]) {
                collector.add_pair(path[0], entity, path);
            }
        });
        return collector.examples;
    }
    let is_forward = rule.direction == Direction::Forward;
    let first_premise_step = if is_forward {
        template.body[0]
    } else {
        template.head
    };
    for (start, targets) in graph.iter_sources(first_premise_step) {
        if collector.is_full() {
            break;
        }
        visited_entities.clear();
        graph.for_each_path(start, &template.body, |path| {
            let end = path[path.len() - 1];
            if visited_entities.insert(end)
                && (is_forward || graph.has_edge(start, template.head, end))
            {
                collector.add_pair(start, end, path);
            }
        });
        if !is_forward {
            for &end in targets.iter().filter(|end| !visited_entities.contains(end)) {
                collector.add_pair(start, end, &[]);
            }
        }
    }
    collector.examples
}

impl<'a> ExampleCollector<'a, '_> {
    fn is_full(&self) -> bool {
        self.examples.supporting.len() == self.max_supporting_count
            && self.examples.contradicting.len() == self.max_contradicting_count
    }

    /// Adds the example for `start` and `end`, unless its list is full or the entity types do not
    /// match. `path` satisfies the body, and is empty if nothing does.
    fn add_pair(&mut self, start: u32, end: u32, path: &[u32]) {
        let facts = self.facts;
        let is_head_true = facts.graph().has_edge(start, self.template.head, end);
        let (examples, max_count) = if is_head_true && !path.is_empty() {
            (&mut self.examples.supporting, self.max_supporting_count)
        } else {
            (
                &mut self.examples.contradicting,
                self.max_contradicting_count,
            )
        };
        if examples.len() >= max_count || !self.template.matches_types(facts, start, end) {
            return;
        }
        let start_name = facts.get_entity_name(start);
        let end_name = match &self.rule.anchor {
            Some(anchor) => &anchor.entity,
            None => facts.get_entity_name(end),
        };
        let steps = self.rule.body.iter().zip(&self.template.body);
        let body = steps
            .zip(path.array_windows())
            .map(|((atom, &step), &[source, target])| {
                let source_name = facts.get_entity_name(source);
                let target_name = facts.get_entity_name(target);
                NamedFact::from_edge(&atom.relation, step, source_name, target_name)
            });
        examples.push(Example {
            document_title: facts.get_document_title(start),
            head: NamedFact::from_edge(&self.rule.head, self.template.head, start_name, end_name),
            is_head_true,
            body: body.collect(),
        });
    }
}

impl<'a> NamedFact<'a> {
    /// Creates the fact of `relation` that `step` traverses from `source` to `target`.
    fn from_edge(
        relation: &'a str,
        step: DirectedRelation,
        source: &'a str,
        target: &'a str,
    ) -> Self {
        let is_inverse = step.is_inverse();
        Self {
            relation,
            subject: if is_inverse { target } else { source },
            object: if is_inverse { source } else { target },
        }
    }
}

impl fmt::Display for Examples<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for example in &self.supporting {
            writeln!(f, "  + {example}")?;
        }
        for example in &self.contradicting {
            writeln!(f, "  - {example}")?;
        }
        Ok(())
    }
}

impl fmt::Display for Example<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let head = self.head;
        let body_facts: Vec<String> = self.body.iter().map(NamedFact::to_string).collect();
        let body = body_facts.join(", ");
        if body.is_empty() {
            write!(f, "{head}, but nothing satisfies the body")?;
        } else if self.is_head_true {
            write!(f, "{body}, and {head}")?;
        } else {
            write!(f, "{body}, but not {head}")?;
        }
        if let Some(title) = self.document_title {
            write!(f, "  [{title}]")?;
        }
        Ok(())
    }
}

impl fmt::Display for NamedFact<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}({}, {})", self.relation, self.subject, self.object)
    }
}
