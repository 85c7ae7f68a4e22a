//! Proofs, as trees of rule applications and source facts.

use std::fmt;

use docrule_rules::problog::Atom;
use serde::{Serialize, Serializer};

/// One derivation of an atom. `Display` prints it as a tree.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Proof {
    /// The prior probability that every step of the proof succeeds, which is the product of the
    /// steps' weights. It ignores the evidence, and treats negated atoms as independent of the
    /// rest.
    pub probability: f64,
    /// The step that concludes the atom.
    pub root: ProofStep,
}

/// One node of a proof tree: an atom and the reason that it is true.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ProofStep {
    /// The ground atom that the step concludes or, in a [`StepKind::Negation`], negates.
    #[serde(serialize_with = "serialize_as_text")]
    pub atom: Atom,
    /// The factor that the step contributes to [`Proof::probability`].
    pub weight: f64,
    /// The rule, fact or negation that justifies the step.
    #[serde(flatten)]
    pub kind: StepKind,
    /// For a rule, one step for each atom of its body. It is empty for the other kinds.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub premises: Vec<ProofStep>,
}

/// The justification of a [`ProofStep`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "by", rename_all = "snake_case")]
pub enum StepKind {
    /// The atom is the head of a ground instance of a rule.
    Rule {
        /// The rule in ProbLog's syntax, with its weight rounded to four significant digits.
        rule: String,
        /// The 0-based index of the rule among the program's clauses.
        #[serde(rename = "clause")]
        clause_index: usize,
    },
    /// The atom is a fact in the program's text.
    #[serde(rename = "stated")]
    ProgramFact {
        /// The line number of the fact.
        line: usize,
    },
    /// The atom is one of the [`Facts`](crate::Facts) that were passed to inference.
    #[serde(rename = "given")]
    GivenFact {
        /// The index that [`Facts::add`](crate::Facts::add) returned.
        #[serde(rename = "fact")]
        fact_index: usize,
    },
    /// The atom is negated in a rule's body, and the step asserts that it is false.
    #[serde(rename = "absent")]
    Negation,
    /// An earlier step of the same proof derives the atom.
    #[serde(rename = "above")]
    AlreadyProved,
}

fn serialize_as_text<S: Serializer>(atom: &Atom, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(atom)
}

impl fmt::Display for Proof {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.root.write_tree(f, &mut String::new())
    }
}

impl ProofStep {
    /// Writes this step, then its premises on lines that start with `indent`.
    fn write_tree(&self, f: &mut fmt::Formatter, indent: &mut String) -> fmt::Result {
        let atom = &self.atom;
        let percent = 100.0 * self.weight;
        match &self.kind {
            StepKind::Rule { rule, .. } => write!(f, "{atom}  by  {rule}"),
            StepKind::ProgramFact { line } => {
                write!(f, "{atom}  {percent:.2}%, fact on line {line}")
            }
            StepKind::GivenFact { .. } => write!(f, "{atom}  {percent:.2}%, given fact"),
            StepKind::Negation => write!(f, r"\+{atom}  {percent:.2}%"),
            StepKind::AlreadyProved => write!(f, "{atom}  as above"),
        }?;
        for (index, premise) in self.premises.iter().enumerate() {
            let is_last = index + 1 == self.premises.len();
            let connector = if is_last { "└─ " } else { "├─ " };
            let child_indent = if is_last { "   " } else { "│  " };
            write!(f, "\n{indent}{connector}")?;
            indent.push_str(child_indent);
            premise.write_tree(f, indent)?;
            indent.truncate(indent.len() - child_indent.len());
        }
        Ok(())
    }
}
