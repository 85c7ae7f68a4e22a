//! LogiRE (Ru et al., 2021): logic rules as a second stage over a frozen model's scores.
//!
//! ```no_run
//! use docrule_logire::{Logire, Options};
//! # use docrule_data::{Document, Margins, Vocabulary};
//! # type Split<'a> = (&'a [Document], &'a [Margins]);
//! # fn run(train: Split, dev: Split, relations: &Vocabulary, document: &Document, margins: &Margins)
//! # -> Result<(), docrule_logire::Error> {
//!
//! let logire = Logire::fit(train, dev, relations, &Options::default(), 1)?;
//! for rule in logire.rules() {
//!     println!("{rule}");
//! }
//! let facts = logire.apply(document, margins)?.decide(document, relations, usize::MAX, None);
//! # Ok(())
//! # }
//! ```
//!
//! A *query* is a relation with the entity types of its head and tail, and a *query instance* is a
//! query for one pair of entities. The *generator*, a small transformer, samples rule bodies for
//! each query. The *extractor* scores an instance by a weighted sum, over those bodies, of the
//! probability of the best matching path through the frozen model's predictions. Expectation
//! maximization (EM) then moves the generator toward the bodies that explain the training labels.

mod adam;
mod body;
mod distribution;
mod document_graph;
mod error;
mod extractor;
mod file;
mod fit;
mod generator;
mod instances;
mod model;
mod options;
mod paths;
mod queries;

pub use error::Error;
pub use fit::RoundReport;
pub use model::{Logire, WeightedRule};
pub use options::{ExtractorOptions, GeneratorOptions, Options};

/// The random number generator of a fit. One stream serves every step, in a fixed order.
type FitRng = rand_xoshiro::Xoshiro256PlusPlus;
