//! Documents, facts and predictions for relation extraction, and their file formats.
//!
//! [`Corpus`] reads DocRED's and DyGIE's JSON or JSON Lines, PubTator and DWIE's native format, and
//! [`for_each_document`] streams them. [`Triples`] reads a knowledge graph. Each function that
//! reads a path has a counterpart that takes a [`BufRead`](std::io::BufRead), such as
//! [`Corpus::from_reader`]. [`Document`] and [`RawText`] implement serde's traits in the same JSON
//! layouts as the files.
//!
//! ```
//! use docrule_data::Corpus;
//!
//! # let directory = tempfile::tempdir()?;
//! # let path = directory.path().join("corpus.pubtator");
//! let text = "7|t|Lithium caused tremor.\n\
//!             7\t0\t7\tLithium\tChemical\tD008094\n\
//!             7\t15\t21\ttremor\tDisease\tD014202\n\
//!             7\tCID\tD008094\tD014202\n";
//! std::fs::write(&path, text)?;
//!
//! let document = &Corpus::read(&path)?.documents[0];
//! let fact = &document.facts()[0];
//! assert_eq!(document.entities[fact.head].name(), "Lithium");
//! assert_eq!(fact.relation, "CID");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod corpus;
mod document;
mod error;
mod export;
mod extraction;
mod file_path;
mod frequency;
mod io;
mod margins;
mod metadata;
pub mod number;
mod prediction;
mod raw_text;
mod relation_names;
mod spreadsheet;
mod stats;
mod text;
mod triples;
mod union_find;
mod vocabulary;
mod warnings;
mod words;

pub use corpus::Corpus;
pub use document::{Document, Entity, Label, Mention};
pub use error::Error;
pub use export::{
    atomic::{remove_partial_files, write_atomically},
    corpus::{CorpusFormat, CorpusWriter, write_corpus},
    extension::is_non_json_extension,
    extraction::{ExtractionFormat, ExtractionWriter},
    predictions::{PredictionWriter, write_predictions},
};
pub use extraction::{
    ExtractedEntity, ExtractedFact, Extraction, FactReason, Origin, ProofStep, TextSpan,
};
pub use file_path::{get_format_extension, resolve_contained_file};
pub use frequency::{MIN_DOCUMENT_FREQUENCY, find_frequent_terms};
pub use io::{
    corpus::{for_each_document, for_each_document_from_reader},
    extractions::{for_each_extraction, for_each_extraction_from_reader},
    input::{decode_text, open_text, read_text},
    json::{lenient::parse_json, versioned::parse_versioned_json},
    predictions::{
        for_each_prediction, for_each_prediction_from_reader, for_each_unfiltered_prediction,
        read_predictions,
    },
    raw_text::{for_each_text, for_each_text_from_reader, text_files},
    triples::columns::TripleColumns,
};
pub use margins::{Margins, get_pair_index, ordered_pairs};
pub use metadata::Metadata;
pub use prediction::Prediction;
pub use raw_text::{InputMention, MAX_TEXT_BYTES, RawText};
pub use relation_names::{UndirectedRelations, is_no_relation};
pub use spreadsheet::{escape_formula, is_formula, split_row};
pub use stats::CorpusStats;
pub use text::{
    display::sanitize_for_display,
    normalize::{
        NameForm, collapse_whitespace, normalize_name, normalize_unicode, split_alphanumeric,
    },
    segment,
    sentences::{is_ascii_sentence_terminator, is_sentence_terminator},
};
pub use triples::{Triples, strip_angle_brackets};
pub use union_find::UnionFind;
pub use vocabulary::Vocabulary;
pub use warnings::ValidationWarnings;
pub use words::Words;
