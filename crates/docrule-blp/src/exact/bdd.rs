//! Reduced ordered binary decision diagrams (BDDs) whose operations fail when a step budget is
//! spent.
//!
//! The budget is the reason not to use a BDD library. Inference must detect within microseconds
//! that a component is intractable, keep the diagrams compiled so far, and stop at the same step on
//! every run.

use rustc_hash::FxHashMap;

/// The index of a BDD node, which represents a Boolean function of the Bernoulli variables.
pub(super) type NodeId = u32;
pub(super) const FALSE: NodeId = 0;
pub(super) const TRUE: NodeId = 1;

/// The recursion limit of [`Bdd::ite`], which keeps it well within a thread's stack.
const MAX_RECURSION_DEPTH: u32 = 4000;
const MAX_CACHE_ENTRIES: usize = 1 << 21;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Node {
    /// The position of the node's variable in the variable order. Level 0 is at the root.
    level: u32,
    /// The cofactor in which the variable is false.
    low: NodeId,
    /// The cofactor in which the variable is true.
    high: NodeId,
}

#[derive(Clone, Copy, Default)]
struct CacheEntry {
    operands: [NodeId; 3],
    result: NodeId,
}

/// A BDD manager. An operation returns `None` if it exceeds `remaining_steps` or the recursion
/// limit.
pub(super) struct Bdd {
    /// The nodes in topological order: each comes after its children.
    nodes: Vec<Node>,
    unique_table: FxHashMap<Node, NodeId>,
    /// A direct-mapped cache of the results of [`Bdd::ite`]. Its length is a power of two.
    ite_cache: Vec<CacheEntry>,
    /// For each level, the probability that its variable is true.
    variable_probabilities: Vec<f64>,
    pub(super) remaining_steps: u64,
}

impl Bdd {
    pub(super) fn new(variable_probabilities: Vec<f64>) -> Self {
        let create_terminal = |id| Node {
            level: u32::MAX,
            low: id,
            high: id,
        };
        Self {
            nodes: vec![create_terminal(FALSE), create_terminal(TRUE)],
            unique_table: FxHashMap::default(),
            ite_cache: vec![CacheEntry::default(); 16],
            variable_probabilities,
            remaining_steps: 0,
        }
    }

    /// Returns the function that equals the variable at `level`.
    pub(super) fn create_variable(&mut self, level: u32) -> NodeId {
        self.intern_node(Node {
            level,
            low: FALSE,
            high: TRUE,
        })
    }

    /// Returns `left AND right`.
    pub(super) fn and(&mut self, left: NodeId, right: NodeId) -> Option<NodeId> {
        self.ite([left, right, FALSE], 0)
    }

    /// Returns `(function == value) AND conjunction`.
    pub(super) fn and_literal(
        &mut self,
        function: NodeId,
        value: bool,
        conjunction: NodeId,
    ) -> Option<NodeId> {
        if value {
            self.and(function, conjunction)
        } else {
            self.ite([function, FALSE, conjunction], 0)
        }
    }

    /// Returns `left OR right`.
    pub(super) fn or(&mut self, left: NodeId, right: NodeId) -> Option<NodeId> {
        self.ite([left, TRUE, right], 0)
    }

    /// Returns the probability of every node's function, indexed by [`NodeId`].
    pub(super) fn compute_probabilities(&self) -> Vec<f64> {
        self.evaluate_bottom_up([0.0, 1.0], |probability, low, high| {
            (1.0 - probability) * low + probability * high
        })
    }

    /// Returns the natural logarithm of every node's probability. The joint probability of a few
    /// thousand observations underflows in linear space.
    pub(super) fn compute_log_probabilities(&self) -> Vec<f64> {
        self.evaluate_bottom_up([f64::NEG_INFINITY, 0.0], |probability, low, high| {
            let low_term = (-probability).ln_1p() + low;
            let high_term = probability.ln() + high;
            low_term.max(high_term) + (-(low_term - high_term).abs()).exp().ln_1p()
        })
    }

    /// Computes a value for every node. `terminal_values` are those of [`FALSE`] and [`TRUE`], and
    /// `combine_children` takes a variable's probability and the values of the low and high child.
    fn evaluate_bottom_up(
        &self,
        terminal_values: [f64; 2],
        combine_children: impl Fn(f64, f64, f64) -> f64,
    ) -> Vec<f64> {
        let mut values = terminal_values.to_vec();
        for &Node { level, low, high } in &self.nodes[2..] {
            let probability = self.variable_probabilities[level as usize];
            let value = combine_children(probability, values[low as usize], values[high as usize]);
            values.push(value);
        }
        values
    }

    /// Applies the if-then-else operator to `operands`, which are `[condition, if_true, if_false]`.
    /// `depth` is the current recursion depth.
    fn ite(&mut self, operands: [NodeId; 3], depth: u32) -> Option<NodeId> {
        let [condition, if_true, if_false] = operands;
        let if_true = if if_true == condition { TRUE } else { if_true };
        let if_false = if if_false == condition {
            FALSE
        } else {
            if_false
        };
        let operands = match [condition, if_true, if_false] {
            [TRUE, result, _] | [FALSE, _, result] | [result, TRUE, FALSE] => return Some(result),
            _ if if_true == if_false => return Some(if_true),
            // AND and OR are commutative, so sorted operands share one cache entry.
            [left, right, FALSE] => [left.min(right), left.max(right), FALSE],
            [left, TRUE, right] => [left.min(right), TRUE, left.max(right)],
            other => other,
        };
        let cached = self.ite_cache[self.compute_cache_index(operands)];
        if cached.operands == operands {
            return Some(cached.result);
        }
        self.remaining_steps = self
            .remaining_steps
            .checked_sub(1)
            .filter(|_| depth < MAX_RECURSION_DEPTH)?;

        let nodes = operands.map(|id| self.nodes[id as usize]);
        let level = nodes[0].level.min(nodes[1].level).min(nodes[2].level);
        let mut low_cofactors = operands;
        let mut high_cofactors = operands;
        for (index, node) in nodes.into_iter().enumerate() {
            if node.level == level {
                low_cofactors[index] = node.low;
                high_cofactors[index] = node.high;
            }
        }
        let low = self.ite(low_cofactors, depth + 1)?;
        let high = self.ite(high_cofactors, depth + 1)?;
        let result = if low == high {
            low
        } else {
            self.intern_node(Node { level, low, high })
        };
        // The recursive calls may have grown the cache, which changes the index.
        let cache_index = self.compute_cache_index(operands);
        self.ite_cache[cache_index] = CacheEntry { operands, result };
        Some(result)
    }

    fn intern_node(&mut self, node: Node) -> NodeId {
        if self.nodes.len() > self.ite_cache.len() && self.ite_cache.len() < MAX_CACHE_ENTRIES {
            // After doubling, an entry hashes to one of its two copies, and the other is never hit.
            self.ite_cache.extend_from_within(..);
        }
        *self.unique_table.entry(node).or_insert_with(|| {
            self.nodes.push(node);
            (self.nodes.len() - 1) as NodeId
        })
    }

    fn compute_cache_index(&self, operands: [NodeId; 3]) -> usize {
        let mix_operand = |hash: u64, &id: &NodeId| {
            (hash.rotate_left(21) ^ u64::from(id)).wrapping_mul(0x9E37_79B9_7F4A_7C15)
        };
        (operands.iter().fold(0, mix_operand) >> 40) as usize & (self.ite_cache.len() - 1)
    }
}
