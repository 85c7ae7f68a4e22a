//! Conversion of a command's result to an error message and an exit status.

use std::{io, process::ExitCode};

use crate::status::write_status;

/// Prints the error in `result`, if there is one, and returns the exit status of the process.
/// A broken pipe counts as success.
pub fn report_exit_status(result: anyhow::Result<()>) -> ExitCode {
    match ignore_broken_pipe(result) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            write_status(&format!("error: {}", format_error(&error)));
            ExitCode::FAILURE
        }
    }
}

/// Formats `error` and its causes, separated by colons. Each cause that a flag can resolve is
/// followed by a hint that names the flag.
pub fn format_error(error: &anyhow::Error) -> String {
    let messages = error.chain().map(|cause| {
        #[cfg(feature = "neural")]
        if let Some(hint) = crate::hints::find_hint(cause) {
            return format!("{cause}{hint}");
        }
        cause.to_string()
    });
    Vec::from_iter(messages).join(": ")
}

/// Converts a broken-pipe error in `result` to success.
///
/// A reader such as `head` may close its pipe early. That is not a failure of the command, and it
/// must not prevent the command from writing its other outputs.
///
/// # Errors
///
/// Returns every other error in `result`.
pub fn ignore_broken_pipe(result: Result<(), impl Into<anyhow::Error>>) -> anyhow::Result<()> {
    match result.map_err(Into::into) {
        Err(error) if is_broken_pipe(&error) => Ok(()),
        other => other,
    }
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error
        .chain()
        .any(|cause| get_io_error_kind(cause) == Some(io::ErrorKind::BrokenPipe))
}

fn get_io_error_kind(error: &(dyn std::error::Error + 'static)) -> Option<io::ErrorKind> {
    if let Some(docrule_data::Error::Write { cause, .. }) = error.downcast_ref() {
        Some(cause.kind())
    } else if let Some(io_error) = error.downcast_ref::<io::Error>() {
        Some(io_error.kind())
    } else {
        error.downcast_ref::<serde_json::Error>()?.io_error_kind()
    }
}
