//! The writers of every output format.

pub(crate) mod atomic;
pub(crate) mod corpus;
pub(crate) mod extension;
pub(crate) mod extraction;
mod json_list;
pub(crate) mod predictions;
