//! The fills that rules infer.

use std::{collections::BTreeSet, fmt};

use docrule_blp::Proof;
use docrule_data::sanitize_for_display;
use serde::Serialize;

use crate::{
    error::{Error, SkippedQuery},
    response::Fill,
};

/// A fill that rules derived and that was not extracted. `Display` prints it with its proof.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Inference {
    /// The id of the query.
    #[serde(rename = "query")]
    pub query_id: String,
    /// The name of the slot.
    pub slot: String,
    /// The fill. Its confidence is the marginal probability, which accounts for the confidences of
    /// the premises.
    #[serde(flatten)]
    pub fill: Fill,
    /// The rule at the root of `proof`, without its weight and its inequalities.
    pub rule: String,
    /// The most probable proof of the fill.
    pub proof: Proof,
    /// The documents of all premises of `proof`. The provenance of `fill` can cite only one of
    /// them.
    #[serde(rename = "documents")]
    pub document_ids: BTreeSet<String>,
}

/// The result of inference over many queries, some of which may exceed a limit.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct InferenceResults {
    /// The inferences, by descending confidence within each slot of each query.
    pub inferences: Vec<Inference>,
    /// The queries that have no inferences because of a limit, for the caller to report.
    pub skipped_queries: Vec<SkippedQuery>,
}

impl InferenceResults {
    /// Adds the result of inference for one query. Returns any error that is not about a limit.
    pub(crate) fn add_result(
        &mut self,
        result: Result<Vec<Inference>, Error>,
    ) -> Result<(), Error> {
        match result {
            Ok(inferences) => self.inferences.extend(inferences),
            Err(Error::SkippedQuery(skipped_query)) => self.skipped_queries.push(skipped_query),
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

impl fmt::Display for Inference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let document_ids = Vec::from_iter(self.document_ids.iter().map(String::as_str)).join(", ");
        let percent = 100.0 * self.fill.confidence;
        let heading = format!(
            "{} {}: {} ({percent:.1}%, from {document_ids})",
            self.query_id, self.slot, self.fill.filler
        );
        f.write_str(&sanitize_for_display(&heading))?;
        for line in self.proof.to_string().lines() {
            write!(f, "\n  {line}")?;
        }
        Ok(())
    }
}
