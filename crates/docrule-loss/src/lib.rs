//! Classification and rule consistency losses over a logits tensor, from any model.
//!
//! A document with `n` entities has `n (n − 1)` rows of logits, one for each pair `(h, t)` with
//! `h ≠ t`, ordered by `h` and then `t`. Column 0 is the threshold, and relation `r` is column `r + 1`.
//!
//! ```
//! use candle_core::{Device, Var};
//! use docrule_data::Vocabulary;
//! use docrule_loss::{ConsistencyLoss, Threshold};
//! use docrule_rules::{Direction, Rule};
//!
//! let rules = [Rule::new("spouse", &["~spouse"], Direction::Forward)];
//! let loss = ConsistencyLoss::new(&rules, &Vocabulary::sorted(["spouse"]), Threshold::FirstColumn)?;
//! // The model predicts spouse(0, 1), but not spouse(1, 0).
//! let logits = Var::new(&[[0f32, 3.0], [0.0, -2.0]], &Device::Cpu)?;
//! let gradients = loss.sum(&logits, &["person", "person"])?.backward()?;
//! assert!(gradients.get(&logits).unwrap().to_vec2::<f32>()?[1][1] < 0.0);
//! # Ok::<(), docrule_loss::Error>(())
//! ```

mod classification;
mod consistency;
mod error;

pub use classification::{
    compute_adaptive_threshold_loss, compute_atgl_loss, compute_binary_cross_entropy,
};
pub use consistency::ConsistencyLoss;
pub use docrule_kernels::Threshold;
pub use error::Error;
