//! Chain rules over relations, their file formats, and their grounding over facts.
//!
//! ```
//! use docrule_rules::{Direction, Graph, Rule};
//!
//! let rule = Rule::new("born_in", &["born_in", "~contains"], Direction::Forward);
//! assert_eq!(rule.to_string(), "born_in(A,B) <= born_in(A,C), contains(B,C)");
//!
//! let facts = Graph::new([(0, "born_in", 1), (2, "contains", 1)]);
//! assert_eq!(facts.join(&rule.body), [(0, 2)]);
//! ```
//!
//! [`RuleSet`] reads and writes rule files, and [`problog`] parses general ProbLog programs.
//! [`Graph`] and [`PathCounter`] join one body over a set of facts. [`WeightedGraph`] and
//! [`WeightSortedGraph`] join all the bodies of a [`BodyTrie`] over weighted facts.

mod clause;
mod error;
mod file;
mod formats;
mod grounding;
pub mod problog;
mod rule;
mod rule_set;

pub use error::{Error, UnsupportedRule};
pub use file::{SkippedRules, read_program};
pub use formats::Format;
pub use grounding::{
    BodyTrie, DirectedRelation, EndpointCounts, Graph, MAX_WALK_COUNT, PathCounter,
    WeightSortedGraph, WeightedGraph, WeightedGrounding,
};
pub use rule::{
    Anchor, Argument, Atom, DEFAULT_SMOOTHING_COUNT, Direction, Rule, compute_ranking_score,
};
pub use rule_set::RuleSet;
