//! Computes the mean reciprocal rank and Hits@k from ranks.

use std::fmt;

use serde::Serialize;

use super::aggregation::Aggregation;

/// The scores of link prediction, each from 0 to 1. It displays the scores as percentages.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Metrics {
    /// The mean reciprocal rank of the answers.
    pub mrr: f64,
    /// The fraction of the queries whose answer ranks first, without a tie.
    pub hits_at_1: f64,
    /// The fraction of the queries whose answer has a rank of at most 3.
    pub hits_at_3: f64,
    /// The fraction of the queries whose answer has a rank of at most 10.
    pub hits_at_10: f64,
    /// The number of queries, which is two per triple.
    #[serde(rename = "questions")]
    pub query_count: usize,
    /// The aggregation that combined the scores of the rules.
    pub aggregation: Aggregation,
}

impl Metrics {
    pub(super) fn from_ranks(aggregation: Aggregation, ranks: &[f64]) -> Metrics {
        let query_count = ranks.len();
        let compute_hits = |max_rank: f64| {
            let hit_count = ranks.iter().filter(|&&rank| rank <= max_rank).count();
            hit_count as f64 / query_count as f64
        };
        Metrics {
            mrr: ranks.iter().map(|rank| rank.recip()).sum::<f64>() / query_count as f64,
            hits_at_1: compute_hits(1.0),
            hits_at_3: compute_hits(3.0),
            hits_at_10: compute_hits(10.0),
            query_count,
            aggregation,
        }
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scores = [
            ("MRR", self.mrr),
            ("Hits@1", self.hits_at_1),
            ("Hits@3", self.hits_at_3),
            ("Hits@10", self.hits_at_10),
        ];
        for (name, score) in scores {
            writeln!(f, "{name:<8} {:>6.2}%", 100.0 * score)?;
        }
        write!(
            f,
            "{} questions, aggregated by {}",
            self.query_count, self.aggregation
        )
    }
}
