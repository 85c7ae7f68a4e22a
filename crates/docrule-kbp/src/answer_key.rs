//! The answer key, which holds the assessors' judgments, and the lookup of fills in it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, hash_map::Entry},
    path::Path,
};

use docrule_data::{UnionFind, normalize_unicode, number};

use crate::{
    error::Error,
    provenance::Provenance,
    response::Fill,
    slots::Slots,
    table::{for_each_row, is_nil},
};

/// The first of the class ids for assessments that have no equivalence class. It is above every id
/// that a file can have.
const FIRST_SINGLETON_CLASS: u64 = 1 << 32;

/// The fields that are ignored when a fill is matched with an assessment.
///
/// The default ignores nothing, as the official scorer does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct MatchingOptions {
    /// Whether to ignore the document id, and therefore the offsets too.
    pub ignore_document: bool,
    /// Whether to ignore the offsets.
    pub ignore_offsets: bool,
    /// Whether to ignore the letter case of the filler.
    pub ignore_case: bool,
}

/// The parts of a fill that must be equal for it to match an assessment.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct MatchKey {
    filler: String,
    provenance: Provenance,
}

impl MatchingOptions {
    /// Compares only the filler. This is the fair way to score a system that was not assessed.
    pub const ANY_DOCUMENT: Self = Self {
        ignore_document: true,
        ignore_offsets: true,
        ignore_case: false,
    };

    fn create_match_key(self, filler: &str, provenance: &Provenance) -> MatchKey {
        let filler = if self.ignore_case {
            &filler.to_lowercase()
        } else {
            filler
        };
        let provenance = if self.ignore_document {
            Provenance::default()
        } else if self.ignore_offsets {
            Provenance {
                document_id: provenance.document_id.clone(),
                ..Provenance::default()
            }
        } else {
            provenance.clone()
        };
        MatchKey {
            filler: normalize_unicode(filler).into_owned(),
            provenance,
        }
    }
}

/// An assessor's judgment of a fill. If several match one fill, the greatest applies.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Judgment {
    /// `W`: the fill is wrong.
    Wrong,
    /// `X`: the filler is a part of the answer, or has extra text.
    Inexact,
    /// `I`: the fill was not assessed, because its justification is too long. It counts as wrong.
    Ignored,
    /// `R`: the fill is correct, and is already in the reference knowledge base.
    Redundant,
    /// `C`: the fill is correct.
    Correct,
}

/// The judgment of a fill, and its equivalence class. Correct fillers of a slot that mean the same
/// have the same class.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Assessment {
    pub(crate) judgment: Judgment,
    pub(crate) class: u64,
}

/// The assessments of an evaluation, indexed for lookup under one [`MatchingOptions`].
#[derive(Debug, Clone)]
pub struct AnswerKey {
    matching: MatchingOptions,
    /// The assessments, keyed by query id and slot name.
    pub(crate) pools: BTreeMap<(String, String), AssessmentPool>,
    pub(crate) slots: Slots,
    /// The 1-based numbers of the lines that were skipped as a title or a header.
    pub skipped_lines: Vec<usize>,
}

/// The assessments of one slot of one query.
#[derive(Debug, Clone, Default)]
pub(crate) struct AssessmentPool {
    /// The greatest judgment and the lowest class among the assessments that have each key.
    assessments: HashMap<MatchKey, Assessment>,
    /// The sets of classes that lenient matching cannot distinguish. As in NIST's scorer, a set
    /// counts as one answer, but a filler that is in only one of its classes keeps that class.
    merged_classes: UnionFind,
    /// For each class, its element in `merged_classes`.
    elements_by_class: HashMap<u64, usize>,
    correct_classes: BTreeSet<u64>,
    redundant_classes: BTreeSet<u64>,
}

impl AnswerKey {
    /// Reads an assessment file in the 12-column format of the Linguistic Data Consortium (LDC).
    ///
    /// # Errors
    /// Returns [`Error::Data`] if `path` cannot be read, [`Error::InvalidFile`] if no row names a
    /// slot, and [`Error::InvalidLine`] for a malformed row or a slot that is not in `slots`.
    pub fn read(path: &Path, slots: &Slots, matching: MatchingOptions) -> Result<Self, Error> {
        let mut pools = BTreeMap::<_, AssessmentPool>::new();
        let mut singleton_class = FIRST_SINGLETON_CLASS;
        let skipped_lines = for_each_row(path, "key", |cells| {
            if cells.get(2).is_some_and(|document_id| is_nil(document_id)) {
                return Ok(());
            }
            let row = parse_key_row(cells, slots)?;
            let assessment = Assessment {
                judgment: row.judgment,
                class: row.class.map_or(singleton_class, u64::from),
            };
            singleton_class += 1;
            let match_key = matching.create_match_key(row.filler, &row.provenance);
            pools
                .entry((row.query_id.to_owned(), row.slot.to_owned()))
                .or_default()
                .add_assessment(match_key, assessment);
            Ok(())
        })?;
        Ok(Self {
            matching,
            pools,
            slots: slots.clone(),
            skipped_lines,
        })
    }

    /// Returns the assessment that matches `fill`, or `None` if it was not assessed.
    pub(crate) fn find_assessment(
        &self,
        query_id: &str,
        slot: &str,
        fill: &Fill,
    ) -> Option<Assessment> {
        let pool = self.pools.get(&(query_id.to_owned(), slot.to_owned()))?;
        let match_key = self
            .matching
            .create_match_key(&fill.filler, &fill.provenance);
        pool.assessments.get(&match_key).copied()
    }

    /// Returns the equivalence class of `fill`, or `None` unless it was assessed as correct.
    pub(crate) fn find_correct_class(
        &self,
        query_id: &str,
        slot: &str,
        fill: &Fill,
    ) -> Option<u64> {
        let assessment = self.find_assessment(query_id, slot, fill)?;
        (assessment.judgment >= Judgment::Redundant).then_some(assessment.class)
    }

    /// Iterates over the ids of the assessed queries, with duplicates.
    pub(crate) fn iter_query_ids(&self) -> impl Iterator<Item = &str> {
        self.pools.keys().map(|(query_id, _)| query_id.as_str())
    }
}

impl AssessmentPool {
    fn add_assessment(&mut self, match_key: MatchKey, assessment: Assessment) {
        let previous = match self.assessments.entry(match_key) {
            Entry::Vacant(entry) => {
                entry.insert(assessment);
                None
            }
            Entry::Occupied(mut entry) => {
                let combined = Assessment {
                    judgment: assessment.judgment.max(entry.get().judgment),
                    class: assessment.class.min(entry.get().class),
                };
                Some(entry.insert(combined))
            }
        };
        let class = previous.unwrap_or(assessment).class;
        let element = self.intern_class(class);
        let new_element = self.intern_class(assessment.class);
        self.merged_classes.union(element, new_element);

        let previous_judgment = previous.map(|previous| previous.judgment);
        if Some(assessment.judgment) > previous_judgment {
            if previous_judgment == Some(Judgment::Redundant) {
                self.redundant_classes.remove(&class);
            }
            if assessment.judgment == Judgment::Correct {
                self.correct_classes.insert(class);
            } else if assessment.judgment == Judgment::Redundant {
                self.redundant_classes.insert(class);
            }
        }
    }

    fn intern_class(&mut self, class: u64) -> usize {
        *self
            .elements_by_class
            .entry(class)
            .or_insert_with(|| self.merged_classes.add_element())
    }

    /// Returns the number of distinct correct answers. As in NIST's scorer, new answers and those
    /// of the reference knowledge base are counted separately.
    pub(crate) fn count_answers(&self, is_single_valued: bool) -> usize {
        let count_distinct = |classes: &BTreeSet<u64>| {
            let roots: BTreeSet<_> = classes
                .iter()
                .map(|class| self.merged_classes.get_root(self.elements_by_class[class]))
                .collect();
            if is_single_valued {
                roots.len().min(1)
            } else {
                roots.len()
            }
        };
        count_distinct(&self.correct_classes) + count_distinct(&self.redundant_classes)
    }
}

/// One row of an assessment file.
struct KeyRow<'a> {
    query_id: &'a str,
    slot: &'a str,
    filler: &'a str,
    provenance: Provenance,
    judgment: Judgment,
    /// The equivalence class, or `None` if the column is 0.
    class: Option<u32>,
}

fn parse_key_row<'a>(cells: &[&'a str], slots: &'a Slots) -> Result<KeyRow<'a>, String> {
    let Some(&[_, query_and_slot, document_id, filler, .., judgment, class]) =
        cells.first_chunk::<12>()
    else {
        return Err(format!(
            "a key has 12 columns separated by tabs, but this row has {}",
            cells.len()
        ));
    };
    let (query_id, slot) = slots.parse_query_and_slot(query_and_slot)?;
    let judgment = match judgment.to_uppercase().as_str() {
        "C" => Judgment::Correct,
        "R" => Judgment::Redundant,
        "I" => Judgment::Ignored,
        "X" => Judgment::Inexact,
        "W" => Judgment::Wrong,
        _ => {
            return Err(format!(
                "column 11 is {judgment:?}, not one of C, R, X, W and I"
            ));
        }
    };
    let provenance = Provenance::from_cells(document_id, &cells[4..])?;
    let class: u32 = number::parse_integer(class)
        .and_then(|class| class.try_into().ok())
        .ok_or_else(|| format!("column 12 is {class:?}, not the number of an equivalence class"))?;
    Ok(KeyRow {
        query_id,
        slot,
        filler,
        provenance,
        judgment,
        class: (class != 0).then_some(class),
    })
}
