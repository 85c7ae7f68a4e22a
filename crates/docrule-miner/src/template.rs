//! The numeric form of a rule's head and body.

use docrule_rules::{Anchor, Argument, DirectedRelation, Rule};

use crate::facts::{Facts, TypePair};

/// The id of any name that the facts do not contain. No edge has it, so its counts are zero.
const UNKNOWN_ID: u32 = u32::MAX / 2;

/// A rule without a direction, counts or scores, in the ids of one set of facts. One template
/// yields a forward rule and a reverse rule.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Template {
    /// The head, directed away from the entity at which `body` starts. It is an inverse only if
    /// the head's first argument is a constant.
    pub head: DirectedRelation,
    pub body: Vec<DirectedRelation>,
    pub entity_types: Option<TypePair>,
    pub constants: Option<Constants>,
}

/// The entity ids of an [`Anchor`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Constants {
    /// The constant in the head.
    pub entity: u32,
    /// The constant at which the body ends, if there is one.
    pub end: Option<u32>,
}

impl Template {
    /// Encodes `rule`, with [`UNKNOWN_ID`] for each name that `facts` does not contain.
    pub fn from_rule(rule: &Rule, facts: &Facts) -> Template {
        let graph = facts.graph();
        let unknown_relation = DirectedRelation::forward(UNKNOWN_ID);
        let head = graph.find_relation(&rule.head).unwrap_or(unknown_relation);
        let anchor = rule.anchor.as_ref();
        let is_inverse = anchor.is_some_and(|anchor| anchor.argument == Argument::First);
        let encode_entity = |name: &str| facts.find_entity(name).unwrap_or(UNKNOWN_ID);
        let encode_type = |name: &str| {
            let type_id = facts.type_names().and_then(|names| names.get_id(name));
            type_id.unwrap_or(UNKNOWN_ID)
        };
        Template {
            head: if is_inverse { head.inverse() } else { head },
            body: graph
                .encode_body(&rule.body)
                .filter(|body| !body.is_empty())
                .unwrap_or(vec![unknown_relation]),
            entity_types: rule
                .entity_types
                .as_ref()
                .map(|(head_type, tail_type)| [encode_type(head_type), encode_type(tail_type)]),
            constants: anchor.map(|anchor| Constants {
                entity: encode_entity(&anchor.entity),
                end: anchor.end.as_deref().map(encode_entity),
            }),
        }
    }

    /// Decodes a template that was mined from `facts` into a forward rule without counts.
    pub fn to_rule(&self, facts: &Facts) -> Rule {
        let graph = facts.graph();
        let entity_types = self
            .entity_types
            .zip(facts.type_names())
            .map(|(type_ids, names)| type_ids.map(|id| names.get_name(id).to_owned()).into());
        let anchor = self.constants.map(|Constants { entity, end }| Anchor {
            argument: if self.head.is_inverse() {
                Argument::First
            } else {
                Argument::Second
            },
            entity: facts.get_entity_name(entity).to_owned(),
            end: end.map(|end| facts.get_entity_name(end).to_owned()),
        });
        Rule {
            head: self.head.to_atom(graph.relations()).relation,
            body: graph.decode_body(&self.body),
            entity_types,
            anchor,
            ..Rule::default()
        }
    }

    /// Returns whether the template is untyped, or `start` and `end` have its entity types.
    ///
    /// The order of the entities is right for any typed template, because no set of facts has both
    /// entity types and constants.
    #[inline]
    pub fn matches_types(&self, facts: &Facts, start: u32, end: u32) -> bool {
        self.entity_types.is_none() || self.entity_types == facts.get_type_pair(start, end)
    }
}
