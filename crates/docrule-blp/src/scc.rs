//! Tarjan's algorithm for strongly connected components (SCCs).

use crate::adjacency::AdjacencyLists;

/// The state of Tarjan's algorithm. It is iterative, because a long chain of dependencies would
/// overflow the call stack.
pub(crate) struct TarjanScc<'a> {
    successors: &'a AdjacencyLists,
    /// For each node, the lowest 1-based position in `stack` that it reaches, or a sentinel.
    low_links: Vec<u32>,
    stack: Vec<u32>,
    /// The visited nodes, grouped by SCC. An SCC comes after every SCC that it reaches.
    pub(crate) sorted_nodes: Vec<u32>,
    /// The exclusive end of each SCC in `sorted_nodes`.
    pub(crate) scc_ends: Vec<usize>,
}

impl<'a> TarjanScc<'a> {
    const UNVISITED: u32 = 0;
    const FINISHED: u32 = u32::MAX;

    pub(crate) fn new(successors: &'a AdjacencyLists, node_count: usize) -> Self {
        Self {
            successors,
            low_links: vec![Self::UNVISITED; node_count],
            stack: Vec::new(),
            sorted_nodes: Vec::new(),
            scc_ends: Vec::new(),
        }
    }

    /// Appends the SCCs that are reachable from `root` and have not been visited.
    pub(crate) fn visit_from(&mut self, root: usize) {
        let mut path = Vec::new();
        let mut next_node = (self.low_links[root] == Self::UNVISITED).then_some(root);
        loop {
            if let Some(node) = next_node.take() {
                self.stack.push(node as u32);
                self.low_links[node] = self.stack.len() as u32;
                path.push((node, self.low_links[node], self.successors.get(node)));
            }
            let Some(&mut (node, stack_position, ref mut successors)) = path.last_mut() else {
                return;
            };
            match successors.next() {
                Some(successor) if self.low_links[successor] == Self::UNVISITED => {
                    next_node = Some(successor);
                }
                Some(successor) => self.update_low_link(node, successor),
                None => {
                    path.pop();
                    if self.low_links[node] == stack_position {
                        self.pop_scc(stack_position);
                    } else if let Some(&(parent, ..)) = path.last() {
                        self.update_low_link(parent, node);
                    }
                }
            }
        }
    }

    fn update_low_link(&mut self, node: usize, successor: usize) {
        self.low_links[node] = self.low_links[node].min(self.low_links[successor]);
    }

    /// Moves the nodes from the 1-based `root_position` to the top of the stack into a new SCC.
    fn pop_scc(&mut self, root_position: u32) {
        for node in self.stack.drain(root_position as usize - 1..).rev() {
            self.low_links[node as usize] = Self::FINISHED;
            self.sorted_nodes.push(node);
        }
        self.scc_ends.push(self.sorted_nodes.len());
    }
}
