//! Validation of output paths, and the ways of writing output that several commands share.

use std::{
    fmt::Display,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::ensure;
use docrule_data::{get_format_extension, is_non_json_extension, write_atomically};
use serde::Serialize;

/// Checks that writing `output_path` overwrites none of `input_paths`.
///
/// # Errors
///
/// Fails if `output_path` resolves to an input file, or to a file directly in an input directory.
pub fn check_output_is_not_input<'a>(
    input_paths: impl IntoIterator<Item = &'a PathBuf>,
    output_path: &Path,
) -> anyhow::Result<()> {
    // An output that does not exist yet cannot be an input.
    let Ok(canonical_output) = output_path.canonicalize() else {
        return Ok(());
    };
    let is_output = |path: &Path| {
        path.canonicalize()
            .is_ok_and(|canonical_path| canonical_path == canonical_output)
    };
    let is_input = input_paths.into_iter().any(|input_path| {
        let mut entries = input_path.read_dir().into_iter().flatten().flatten();
        is_output(input_path) || entries.any(|entry| is_output(&entry.path()))
    });
    ensure!(
        !is_input,
        "{} is an input, and would be overwritten; name another file",
        output_path.display()
    );
    Ok(())
}

/// Checks that `output_paths` overwrite neither each other nor any of `input_paths`.
///
/// # Errors
///
/// Fails if two outputs resolve to the same file, or if [`check_output_is_not_input`] fails for one.
pub fn check_output_paths<'a>(
    input_paths: impl IntoIterator<Item = &'a PathBuf>,
    output_paths: impl IntoIterator<Item = &'a PathBuf>,
) -> anyhow::Result<()> {
    let input_paths = Vec::from_iter(input_paths);
    let output_paths = Vec::from_iter(output_paths);
    for (index, output_path) in output_paths.iter().enumerate() {
        for earlier_path in &output_paths[..index] {
            ensure!(
                resolve_output_path(earlier_path)? != resolve_output_path(output_path)?,
                "{} is named for two outputs",
                earlier_path.display()
            );
        }
        check_output_is_not_input(input_paths.iter().copied(), output_path)?;
    }
    Ok(())
}

/// Canonicalizes `path`. If the file does not exist yet, canonicalizes its parent directory
/// instead, and if that does not exist either, returns the absolute path.
fn resolve_output_path(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let resolve_parent = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    let canonical_path = path.canonicalize().ok().or_else(resolve_parent);
    Ok(canonical_path.unwrap_or(path))
}

/// Checks that `output_path` is a suitable name for JSON output.
///
/// # Errors
///
/// Fails if the extension of `output_path` belongs to another data format.
pub fn check_json_extension(output_path: &Path) -> anyhow::Result<()> {
    let extension = get_format_extension(output_path);
    ensure!(
        !is_non_json_extension(&extension),
        "{}: this output is JSON, not .{extension}; use the extension .json",
        output_path.display()
    );
    Ok(())
}

/// Selects the format of `extract` by the extension of `output_path`. Standard output (`None`)
/// gets a table.
///
/// # Errors
///
/// Fails if no extraction format has that extension.
#[cfg(feature = "neural")]
pub fn infer_extraction_format(
    output_path: Option<&Path>,
) -> anyhow::Result<docrule_data::ExtractionFormat> {
    let extension = output_path.map(get_format_extension).unwrap_or_default();
    docrule_data::ExtractionFormat::from_extension(&extension).ok_or_else(|| {
        anyhow::anyhow!(
            "extract does not write .{extension} files; use the extension .jsonl, .csv, .ttl, \
             .graphml or .txt, or give --format"
        )
    })
}

/// Returns whether the `--explain` file at `path` is written as JSON Lines rather than as text.
pub fn is_json_lines(path: &Path) -> bool {
    get_format_extension(path) == "jsonl"
}

/// Prints `value` to standard output: as indented JSON if `as_json` is true, and otherwise with
/// its `Display` implementation.
///
/// # Errors
///
/// Fails if standard output cannot be written.
pub fn print_result(value: &(impl Serialize + Display), as_json: bool) -> anyhow::Result<()> {
    let text = if as_json {
        serde_json::to_string_pretty(value)?
    } else {
        value.to_string()
    };
    Ok(writeln!(io::stdout(), "{text}")?)
}

/// Writes the file at `path` like [`write_atomically`], for a `write_content` that can also fail
/// with errors other than I/O errors.
///
/// # Errors
///
/// Returns the error of `write_content`, or an error in creating or renaming the file. In either
/// case the partial file is discarded and an existing file at `path` is unchanged.
pub fn try_write_atomically(
    path: &Path,
    write_content: impl FnOnce(&mut dyn Write) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut content_error = None;
    let file_result = write_atomically(path, |writer| {
        write_content(writer).map_err(|error| {
            content_error = Some(error);
            // This placeholder makes `write_atomically` discard the partial file.
            io::ErrorKind::Other.into()
        })
    });
    match content_error {
        Some(error) => Err(error),
        None => Ok(file_result?),
    }
}
