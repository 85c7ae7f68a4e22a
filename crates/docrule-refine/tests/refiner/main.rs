//! Tests of the refiner on synthetic documents whose rules and gold facts are known.

mod application;
mod explanations;
mod file_format;
mod fitting;
mod fixtures;
#[path = "../../../docrule-decode/tests/mutations/mod.rs"]
mod mutations;
mod support;
