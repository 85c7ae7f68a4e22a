//! A chain rule, with its counts and scores.

use std::{borrow::Cow, fmt};

use docrule_data::normalize_unicode;
use serde::{Deserialize, Serialize};

/// The default `smoothing_count` of [`compute_ranking_score`], which is AnyBURL's default number of
/// unseen counterexamples.
pub const DEFAULT_SMOOTHING_COUNT: u64 = 5;

/// The maximum number of atoms in a body that is read from a file. Joins recurse once per atom,
/// and a clause has an inequality for each pair of variables.
pub(crate) const MAX_BODY_LENGTH: usize = 64;

/// A rule that relates `head(h,t)` to a chain of relations from `h` to `t` through distinct
/// entities.
///
/// A count or score is `None` if the rule's file does not contain it. The rule displays as
/// `head(A,B) <= body`, or with `=>` if it is a reverse rule.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    /// The name of the head's relation.
    pub head: String,
    /// The chain from `h` to `t`, which has at least one atom.
    pub body: Vec<Atom>,
    /// Whether the body implies the head, or the head implies the body.
    #[serde(default)]
    pub direction: Direction,
    /// The entity types of `h` and `t` to which the rule is restricted.
    #[serde(rename = "types", skip_serializing_if = "Option::is_none")]
    pub entity_types: Option<(String, String)>,
    /// The constants of the rule, if it has any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub anchor: Option<Anchor>,
    /// The number of entity pairs for which both the body and the head hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub support: Option<u64>,
    /// The number of entity pairs for which the premise holds. The premise is the body of a
    /// forward rule, and the head of a reverse rule.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<u64>,
    /// The posterior probability that the rate estimated by `support / total` exceeds the miner's
    /// option `k`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fitness: Option<f64>,
    /// The fraction of the body's pairs for which the head holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confidence: Option<f64>,
    /// The fraction of the head's pairs for which the body holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub head_coverage: Option<f64>,
    /// The fraction of the body's substitutions for which the head holds, among those whose `h`
    /// has any fact of the head's relation.
    #[serde(rename = "open_world", skip_serializing_if = "Option::is_none")]
    pub open_world_weight: Option<f64>,
    /// The probability with which one grounding causes the head. See [`Rule::weight()`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub weight: Option<f64>,
    /// The score by which the rule was selected, unless that is its fitness. See
    /// [`Rule::strength()`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub strength: Option<f64>,
}

/// One step of a rule body: a relation with a direction of traversal.
///
/// Its text form is the relation name, prefixed with `~` for an inverse. A name that itself starts
/// with `~` or `\` is escaped with a `\`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Atom {
    /// The name of the relation.
    pub relation: String,
    /// Whether the step leads from the relation's second argument to its first.
    pub is_inverse: bool,
}

/// The direction of a rule's implication.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// The body implies the head.
    #[default]
    Forward,
    /// The head implies that some entities satisfy the body.
    Reverse,
}

/// One of the two arguments of a rule's head.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Argument {
    /// The subject, `h`.
    First,
    /// The object, `t`.
    Second,
}

/// The constants of a rule such as `speaks(A,french) <= born_in(A,paris)`.
///
/// The body of such a rule starts at the variable of its head.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Anchor {
    /// The argument of the head that is a constant.
    pub argument: Argument,
    /// The name of the entity in that argument.
    pub entity: String,
    /// The name of the entity at which the body ends, or `None` if it may end at any entity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<String>,
}

/// The direction, head, body, entity types and constants of a rule.
type RuleKey<'a> = (
    Direction,
    &'a str,
    &'a [Atom],
    &'a Option<(String, String)>,
    &'a Option<Anchor>,
);

/// Computes `support / (total + smoothing_count)`: the confidence that a rule would have with
/// `smoothing_count` more counterexamples. This ranks rules with few groundings lower.
pub fn compute_ranking_score(support: u64, total: u64, smoothing_count: u64) -> f64 {
    support as f64 / (total as f64 + smoothing_count as f64)
}

impl Rule {
    /// Creates a rule of strength 1 with no counts. In `body`, `"~r"` is the inverse of `"r"`.
    pub fn new(head: &str, body: &[&str], direction: Direction) -> Rule {
        Rule {
            head: head.to_owned(),
            body: body.iter().copied().map(Atom::from).collect(),
            direction,
            ..Rule::default()
        }
    }

    /// Returns the coefficient of the rule in a consistency loss: the first of the fields
    /// `strength`, `fitness` and `weight` that is set, or else 1.
    ///
    /// For a mined rule, this is the score by which its learner selected it.
    pub fn strength(&self) -> f64 {
        self.strength
            .or(self.fitness)
            .or(self.weight)
            .unwrap_or(1.0)
    }

    /// Returns the probability of the rule in inference: the field `weight`, or else the
    /// Laplace-smoothed confidence `(support + 1) / (total + 2)`, or else 1.
    pub fn weight(&self) -> f64 {
        match (self.weight, self.support, self.total) {
            (Some(weight), _, _) => weight,
            (None, Some(support), Some(total)) => (support as f64 + 1.0) / (total as f64 + 2.0),
            _ => 1.0,
        }
    }

    /// Returns whether the rule has no constants.
    pub fn is_chain(&self) -> bool {
        self.anchor.is_none()
    }

    /// Returns the logical content of the rule, without its counts and scores, as a key for
    /// comparing, sorting or hashing rules.
    pub fn to_key(&self) -> RuleKey<'_> {
        (
            self.direction,
            &self.head,
            &self.body,
            &self.entity_types,
            &self.anchor,
        )
    }

    /// Applies [`normalize_unicode`] to the relations, entity types and constants.
    pub(crate) fn normalize_names(&mut self) {
        let normalize_name = |name: &mut String| {
            if let Cow::Owned(normalized) = normalize_unicode(name) {
                *name = normalized;
            }
        };
        normalize_name(&mut self.head);
        for atom in &mut self.body {
            normalize_name(&mut atom.relation);
        }
        if let Some((head_type, tail_type)) = &mut self.entity_types {
            normalize_name(head_type);
            normalize_name(tail_type);
        }
        if let Some(anchor) = &mut self.anchor {
            normalize_name(&mut anchor.entity);
            anchor.end.iter_mut().for_each(normalize_name);
        }
    }

    /// Validates a rule that was read from a file, and describes its first invalid field.
    pub(crate) fn validate(&self) -> Result<(), String> {
        let scores = [
            ("fitness", self.fitness),
            ("confidence", self.confidence),
            ("head coverage", self.head_coverage),
            ("open-world weight", self.open_world_weight),
            ("weight", self.weight),
            ("strength", self.strength),
        ];
        for (name, score) in scores {
            if let Some(score) = score
                && !(0.0..=1.0).contains(&score)
            {
                return Err(format!("its {name} is {score}, not a fraction from 0 to 1"));
            }
        }
        if self.body.is_empty() {
            Err("its body is empty".to_owned())
        } else if self.body.len() > MAX_BODY_LENGTH {
            Err(format!("its body has more than {MAX_BODY_LENGTH} atoms"))
        } else if self.head.is_empty() || self.body.iter().any(|atom| atom.relation.is_empty()) {
            Err("a relation has no name".to_owned())
        } else if let Some(support) = self.support
            && let Some(total) = self.total
            && support > total
        {
            Err(format!(
                "its support, {support}, exceeds its total, {total}"
            ))
        } else if self.anchor.is_some() && self.direction == Direction::Reverse {
            Err("a reverse rule cannot have constants".to_owned())
        } else {
            Ok(())
        }
    }
}

impl From<&str> for Atom {
    fn from(text: &str) -> Atom {
        let name = text.strip_prefix('~').unwrap_or(text);
        Atom {
            relation: name.strip_prefix('\\').unwrap_or(name).to_owned(),
            is_inverse: text.starts_with('~'),
        }
    }
}

impl From<String> for Atom {
    fn from(text: String) -> Atom {
        Atom::from(text.as_str())
    }
}

impl From<Atom> for String {
    fn from(atom: Atom) -> String {
        atom.to_string()
    }
}

impl fmt::Display for Atom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_inverse {
            f.write_str("~")?;
        }
        if self.relation.starts_with(['~', '\\']) {
            f.write_str("\\")?;
        }
        f.write_str(&self.relation)
    }
}
