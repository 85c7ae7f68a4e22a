//! Relation names that have a special meaning.

/// Labels of the negative class, in lower case and without separators.
const NO_RELATION_LABELS: [&str; 15] = [
    "na",
    "nan",
    "nil",
    "none",
    "noneoftheabove",
    "nota",
    "notapplicable",
    "null",
    "norel",
    "norelation",
    "notrelated",
    "unrelated",
    "1nr2",
    "ddifalse",
    "无关系",
];

/// The relations of BioRED, whose guidelines define all of them as undirected.
const BIORED_RELATIONS: [&str; 8] = [
    "Association",
    "Bind",
    "Comparison",
    "Conversion",
    "Cotreatment",
    "Drug_Interaction",
    "Negative_Correlation",
    "Positive_Correlation",
];

const SCIERC_RELATIONS: [&str; 7] = [
    "COMPARE",
    "CONJUNCTION",
    "EVALUATE-FOR",
    "FEATURE-OF",
    "HYPONYM-OF",
    "PART-OF",
    "USED-FOR",
];
const SCIERC_SYMMETRIC_RELATIONS: [&str; 2] = ["COMPARE", "CONJUNCTION"];

/// Returns whether `relation` is a label of the negative class, such as `NA`, `N/A`, `None` or
/// `no_relation`.
pub fn is_no_relation(relation: &str) -> bool {
    let letters = relation
        .bytes()
        .filter(|byte| !b" _-/:.<>[]()".contains(byte));
    let letters = letters.map(|byte| byte.to_ascii_lowercase());
    // Readers call this for every record, so most labels are excluded by their first letter.
    let first_letter = letters.clone().next();
    let mut candidates = NO_RELATION_LABELS
        .iter()
        .filter(|label| label.bytes().next() == first_letter);
    candidates.any(|label| letters.clone().eq(label.bytes()))
}

/// The relations for which `r(h, t)` and `r(t, h)` are one fact.
///
/// No corpus format declares them, so a benchmark is recognized by its relation names, in any case.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum UndirectedRelations {
    /// Every relation has a direction.
    #[default]
    None,
    /// No relation has a direction, as in BioRED.
    Biored,
    /// Only SciERC's `COMPARE` and `CONJUNCTION` have no direction.
    Scierc,
}

impl UndirectedRelations {
    /// Selects the benchmark that has all of `gold_relations`, if at least one is undirected in it.
    pub fn from_gold_relations<'a>(gold_relations: impl Iterator<Item = &'a str> + Clone) -> Self {
        let benchmarks = [
            (Self::Biored, &BIORED_RELATIONS[..]),
            (Self::Scierc, &SCIERC_RELATIONS[..]),
        ];
        for (undirected, known_names) in benchmarks {
            if gold_relations
                .clone()
                .all(|name| contains_name(known_names, name))
                && gold_relations.clone().any(|name| undirected.contains(name))
            {
                return undirected;
            }
        }
        Self::None
    }

    /// Returns whether `relation` has no direction.
    #[inline]
    pub fn contains(self, relation: &str) -> bool {
        match self {
            Self::None => false,
            Self::Biored => true,
            Self::Scierc => contains_name(&SCIERC_SYMMETRIC_RELATIONS, relation),
        }
    }
}

fn contains_name(known_names: &[&str], name: &str) -> bool {
    known_names
        .iter()
        .any(|known_name| known_name.eq_ignore_ascii_case(name))
}

#[cfg(test)]
mod tests {
    use super::is_no_relation;

    #[test]
    fn negative_labels_are_recognized_in_any_spelling() {
        for label in [
            "NA",
            "[NA]",
            "<none>",
            "Unrelated",
            "none_of_the_above",
            "DDI-false",
            "无关系",
        ] {
            assert!(is_no_relation(label), "{label}");
        }
        for label in ["", "name", "nationality", "Negative_Correlation", "Other"] {
            assert!(!is_no_relation(label), "{label}");
        }
    }
}
