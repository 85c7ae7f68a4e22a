//! The numeric encoding of ground atoms and goals.
//!
//! A ground atom is a tuple of `u32`: the predicate id, then the constant id of each argument. A
//! goal is a tuple in which some arguments are [`UNBOUND`].

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

/// The maximum number of arguments of an atom, so that a set of argument positions fits in a `u64`.
pub(crate) const MAX_ARITY: usize = 64;

/// The sentinel for an argument or a variable that is not bound to a constant.
pub(crate) const UNBOUND: u32 = u32::MAX;

/// A set that assigns consecutive ids to its values, in insertion order.
pub(crate) type Interner<T> = IndexSet<T, FxBuildHasher>;
