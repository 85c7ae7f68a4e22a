//! Checks each op's output and gradients, at sizes that fill its tiles and at sizes that do not.

mod adamw;
mod dense;
mod encoder;
mod harness;
mod losses;
mod sparse;

use super::checker::Checker;

pub fn check_small_sizes(checker: &mut Checker) {
    dense::check_small_sizes(checker);
    sparse::check_short_rows(checker);
    for width in [77, 36] {
        sparse::check_long_rows(checker, width);
    }
    encoder::check_small_sizes(checker);
    losses::check_classification_losses(checker);
    losses::check_chain_hinge_losses(checker);
    adamw::check_adamw(checker);
}

/// Checks the sizes of base and large encoders.
pub fn check_large_sizes(checker: &mut Checker) {
    dense::check_large_sizes(checker);
    encoder::check_large_sizes(checker);
}
