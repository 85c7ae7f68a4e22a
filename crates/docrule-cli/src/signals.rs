//! Removes partial output files when the process is interrupted.

use std::{io, thread};

use docrule_data::remove_partial_files;
use signal_hook::{
    consts::{SIGINT, SIGTERM},
    iterator::Signals,
    low_level::emulate_default_handler,
};

/// On SIGINT or SIGTERM, removes partial output files and then terminates by that signal, so that
/// the parent process sees the usual exit status.
pub fn install_cleanup_handler() -> io::Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    thread::Builder::new()
        .name("signals".to_owned())
        .spawn(move || {
            for signal in &mut signals {
                remove_partial_files(|| _ = emulate_default_handler(signal));
            }
        })?;
    Ok(())
}
