//! Helpers that several test files share.

use docrule_blp::{Answer, Error, Facts, Options, Program};

/// Parses `text`, which must be a valid program, and runs inference without given facts.
pub fn infer_from_text(text: &str, options: &Options) -> Result<Vec<Answer>, Error> {
    Program::parse(text)
        .unwrap()
        .infer(&Facts::default(), options)
}
