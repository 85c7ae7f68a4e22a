//! Evidence on ground atoms.

/// One `evidence` statement, after grounding.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Observation {
    pub(crate) atom: usize,
    /// The observed truth value.
    pub(crate) value: bool,
    /// The index of the statement in the program's evidence.
    pub(crate) evidence_index: usize,
}

impl Observation {
    /// Returns the same observation on the atom `new_ids[self.atom]`.
    pub(crate) fn renumber_atom(self, new_ids: &[u32]) -> Self {
        Self {
            atom: new_ids[self.atom] as usize,
            ..self
        }
    }
}

/// The reason that inference cannot condition on the evidence, with the observations involved.
pub(crate) enum EvidenceError {
    /// The observations have a joint probability of 0.
    Impossible(Vec<Observation>),
    /// Sampling exhausted its budget before any sample satisfied the observations.
    NotSatisfied(Vec<Observation>),
}
