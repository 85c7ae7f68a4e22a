//! Status messages on standard error.

use std::io::{self, Write};

use docrule_data::sanitize_for_display;
use docrule_refine::CrossValidationReport;

/// Prints a line to standard error, like `eprintln!`.
///
/// Unlike `eprintln!`, it does not panic on a broken pipe or a full disk, and it escapes control
/// characters, so that a name from an input file cannot inject terminal escape sequences.
#[macro_export]
macro_rules! print_status {
    ($($message:tt)+) => {
        $crate::write_status(&format!($($message)+))
    };
}

/// Writes the sanitized `message` and a newline to standard error, ignoring write errors.
#[doc(hidden)]
pub fn write_status(message: &str) {
    let line = sanitize_lines(message) + "\n";
    _ = io::stderr().write_all(line.as_bytes());
}

/// Returns `text` with every control character except the newline made safe for a terminal.
pub fn sanitize_lines(text: &str) -> String {
    Vec::from_iter(text.split('\n').map(sanitize_for_display)).join("\n")
}

/// Prints a warning if `report` counts held-out documents that are also in the training corpus.
pub fn warn_of_shared_documents(report: &CrossValidationReport) {
    if let count @ 1.. = report.shared_document_count {
        write_status(&format!(
            "warning: {count} training documents are also in the held-out corpus, and the refiner \
             was not fitted on them; if the model was trained on them, the refiner will \
             overestimate its accuracy"
        ));
    }
}
