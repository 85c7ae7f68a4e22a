//! Grounds rule bodies: joins chains of relations over sparse sets of facts.
//!
//! | join | result | may repeat an entity |
//! |---|---|---|
//! | [`Graph::join`] | the distinct endpoint pairs of one body | no |
//! | [`Graph::for_each_path`] | every path of one body | no |
//! | [`Graph::for_each_path_up_to`] | every path of every body up to a length | no |
//! | [`PathCounter`] | the number of paths between each endpoint pair | no |
//! | [`Graph::for_each_walk_pair`] | the distinct endpoint pairs of one body | yes |
//! | [`WeightedGraph`] | the maximum path weight to each endpoint, for a [`BodyTrie`] | yes |
//! | [`WeightSortedGraph`] | every grounding above a minimum weight, for a [`BodyTrie`] | no |

mod body_trie;
mod directed_relation;
mod endpoint_counts;
mod graph;
mod join;
mod path_counter;
mod weighted;

pub use body_trie::BodyTrie;
pub use directed_relation::DirectedRelation;
pub use endpoint_counts::EndpointCounts;
pub use graph::Graph;
pub use join::MAX_WALK_COUNT;
pub use path_counter::PathCounter;
pub use weighted::{WeightSortedGraph, WeightedGraph, WeightedGrounding};
