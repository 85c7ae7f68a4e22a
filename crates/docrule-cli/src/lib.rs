//! Status messages, error reporting and progress display for the `docrule` command and the
//! workspace's other programs.

mod exit;
#[cfg(feature = "neural")]
mod hints;
#[cfg(feature = "neural")]
pub mod progress;
mod status;

pub use exit::{format_error, ignore_broken_pipe, report_exit_status};
pub use status::{sanitize_lines, warn_of_shared_documents, write_status};
