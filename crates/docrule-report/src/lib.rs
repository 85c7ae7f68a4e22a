//! Renders self-contained HTML pages and SVG charts from plain names and numbers. All input text is
//! escaped.
//!
//! ```
//! use docrule_report::{BarChart, Series, bar_chart};
//!
//! let values = vec![Some(69.9), None];
//! let svg = bar_chart(&BarChart {
//!     title: "DWIE test".into(),
//!     x_label: "backbone".into(),
//!     y_label: "F1".into(),
//!     groups: vec!["ATLOP".into(), "GAIN".into()],
//!     series: vec![Series { name: "plain".into(), values, errors: Vec::new() }],
//! });
//! assert!(svg.starts_with("<svg"));
//! ```
//!
//! A [`Report`] is the interactive page of `docrule report`, with tabs for documents, rules and
//! training runs. A [`ScorePage`] is a static page of evaluation scores.

mod axis;
mod bar_chart;
mod beta;
mod documents;
mod line_chart;
mod report;
mod rules;
mod score_page;
mod statistic;
mod text;
mod training;

pub use bar_chart::{BarChart, Series, bar_chart};
pub use documents::{ChangeRecord, DocumentsSection, PredictionMismatch, ReportedPredictions};
pub use report::Report;
pub use rules::{RuleEntry, RuleSetSection};
pub use score_page::{HeadlineMetric, ScorePage, ScoreRow, ScoreTable, render_score_page};
pub use training::{LearningCurve, TrainingRun};
