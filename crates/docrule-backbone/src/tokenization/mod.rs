//! Converts a document's words to token ids, and splits those into the encoder's windows.

mod document;
mod tokenizer;
mod windows;

pub(crate) use document::MentionSpan;
pub use document::TokenizedDocument;
pub(crate) use tokenizer::SPECIAL_TOKENS;
pub use tokenizer::Tokenizer;
pub(crate) use windows::MAX_DISCARDED_ROWS;
