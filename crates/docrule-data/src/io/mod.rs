//! The readers of every input format.
//!
//! Each reader takes UTF-8 text from a [`BufRead`](std::io::BufRead), and a path that names the
//! source in errors. The functions that take only a path open the file and call the reader.

pub(crate) mod corpus;
pub(crate) mod extractions;
pub(crate) mod input;
pub(crate) mod json;
pub(crate) mod predictions;
pub(crate) mod raw_text;
pub(crate) mod triples;
