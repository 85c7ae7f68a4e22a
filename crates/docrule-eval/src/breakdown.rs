//! Scores by relation and by slice, with their table and CSV formats.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

const COLUMNS: [&str; 6] = ["gold", "predicted", "correct", "precision", "recall", "f1"];
/// The maximum width of the name column, in characters. A longer name misaligns only its own row.
const MAX_NAME_WIDTH: usize = 40;

/// The scores of subsets of the facts. It displays as tables of percentages.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Breakdown {
    /// The relations of the `frequent` slice. The `long-tail` slice has all other relations.
    pub frequent_relations: Vec<String>,
    /// The scores of the slices `frequent`, `long-tail`, `intra-sentence` and `inter-sentence`.
    pub slices: Vec<SubsetScores>,
    /// The scores of each gold or predicted relation, by descending number of gold facts.
    pub relations: Vec<SubsetScores>,
}

/// The scores after restricting both the gold facts and the predictions to one relation or slice.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SubsetScores {
    /// The name of the relation or slice.
    pub name: String,
    /// The number of gold facts.
    #[serde(rename = "gold")]
    pub gold_count: usize,
    /// The number of distinct accepted predictions.
    #[serde(rename = "predicted")]
    pub predicted_count: usize,
    /// The number of distinct accepted predictions that are gold facts.
    #[serde(rename = "correct")]
    pub correct_count: usize,
    /// The ratio `correct_count / predicted_count`, or 0 if nothing was predicted.
    pub precision: f64,
    /// The ratio `correct_count / gold_count`, or 0 if there is no gold fact.
    pub recall: f64,
    /// The harmonic mean of precision and recall.
    pub f1: f64,
}

impl Breakdown {
    /// Writes a CSV row for each slice and relation, with scores from 0 to 1. A name that a
    /// spreadsheet could evaluate as a formula is prefixed with `'`.
    ///
    /// # Errors
    /// Returns any error of `writer`.
    pub fn write_csv(&self, mut writer: impl io::Write) -> io::Result<()> {
        if self.relations.iter().any(|subset| !subset.name.is_ascii()) {
            // Excel decodes UTF-8 only after a byte order mark.
            writer.write_all("\u{feff}".as_bytes())?;
        }
        // The name is first and quoted, so it stays one cell in locales that also split at `;`.
        let mut csv_writer = csv::WriterBuilder::new()
            .quote_style(csv::QuoteStyle::NonNumeric)
            .from_writer(writer);
        csv_writer.write_record(["name", "kind"].into_iter().chain(COLUMNS))?;
        for (table_name, subsets) in self.list_tables() {
            for subset in subsets {
                csv_writer.serialize((
                    docrule_data::escape_formula(&subset.name),
                    table_name,
                    subset.gold_count,
                    subset.predicted_count,
                    subset.correct_count,
                    subset.precision,
                    subset.recall,
                    subset.f1,
                ))?;
            }
        }
        csv_writer.flush()
    }

    fn list_tables(&self) -> [(&str, &[SubsetScores]); 2] {
        [("slice", &self.slices), ("relation", &self.relations)]
    }
}

impl fmt::Display for Breakdown {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let all_subsets = self.slices.iter().chain(&self.relations);
        let name_lengths = all_subsets.map(|subset| subset.name.chars().count());
        let name_width = name_lengths.max().unwrap_or_default().min(MAX_NAME_WIDTH);
        for (table_name, subsets) in self.list_tables() {
            write!(f, "{table_name:<name_width$}")?;
            for column in COLUMNS {
                write!(f, "{:>11}", column.replace("f1", "F1"))?;
            }
            for subset in subsets {
                write!(f, "\n{:<name_width$}", subset.name)?;
                for count in [
                    subset.gold_count,
                    subset.predicted_count,
                    subset.correct_count,
                ] {
                    write!(f, "{count:>11}")?;
                }
                for score in [subset.precision, subset.recall, subset.f1] {
                    write!(f, "{:>11.2}", 100.0 * score)?;
                }
            }
            f.write_str("\n\n")?;
        }
        write!(f, "frequent: {}", self.frequent_relations.join(", "))
    }
}
