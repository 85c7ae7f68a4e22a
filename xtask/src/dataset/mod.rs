//! Benchmark datasets: their cards, their files and their splits.

pub mod card;
pub mod source;
pub mod splits;
