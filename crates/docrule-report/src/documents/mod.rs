//! The documents tab. Its data is embedded in the page as JSON, and `documents.js` renders it.

mod corpus;
mod predictions;
mod section;
mod summary;
mod view;

pub use predictions::{ChangeRecord, PredictionMismatch, ReportedPredictions};
pub use section::DocumentsSection;
