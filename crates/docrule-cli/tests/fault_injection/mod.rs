//! Kills a command at random times and compares its files with those of an uninterrupted run.
//! xtask's tests also include this file.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    thread,
    time::Instant,
};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const KILL_COUNT: usize = 50;

/// Asserts that killing and restarting `command` does not change the files in `output_directory`.
///
/// The first run is uninterrupted. Each later trial removes `output_directory` and restarts
/// `command` after every kill until it exits with `expected_exit_code`. Trials continue until
/// there have been [`KILL_COUNT`] kills.
pub fn assert_recovers_from_kills(
    output_directory: &Path,
    command: &mut Command,
    expected_exit_code: i32,
) {
    let start_time = Instant::now();
    let output = command.output().unwrap();
    let run_duration = start_time.elapsed();
    assert_exit_code(&output, expected_exit_code);
    let expected_files = read_comparable_files(output_directory);
    assert!(expected_files.len() > 2, "{:?}", expected_files.keys());

    let mut rng = ChaCha8Rng::seed_from_u64(9);
    let mut kill_count = 0;
    command.stdout(Stdio::null()).stderr(Stdio::piped());
    while kill_count < KILL_COUNT {
        fs::remove_dir_all(output_directory).unwrap();
        let output = loop {
            let mut child = command.spawn().unwrap();
            if kill_count < KILL_COUNT {
                thread::sleep(run_duration.mul_f64(rng.random_range(0.0..0.6)));
                child.kill().unwrap();
            }
            let output = child.wait_with_output().unwrap();
            if output.status.code().is_some() {
                break output;
            }
            kill_count += 1;
        };
        assert_exit_code(&output, expected_exit_code);
        let actual_files = read_comparable_files(output_directory);
        assert_eq!(
            Vec::from_iter(actual_files.keys()),
            Vec::from_iter(expected_files.keys())
        );
        for (path, content) in &actual_files {
            assert!(
                *content == expected_files[path],
                "{} differs after {kill_count} kills",
                path.display()
            );
        }
    }
}

#[track_caller]
fn assert_exit_code(output: &Output, expected: i32) {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(expected), "{stderr}");
}

/// Reads every non-hidden file under `directory`, without the lines that contain durations.
/// A checkpoint also contains durations, so its content is omitted.
fn read_comparable_files(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
        let path = entry.path();
        let file_name = entry.file_name().into_string().unwrap();
        if path.is_dir() {
            files.extend(read_comparable_files(&path));
        } else if file_name == "checkpoint.safetensors" {
            files.insert(path, Vec::new());
        } else if !file_name.starts_with('.') {
            let content = fs::read(&path).unwrap();
            let lines = content
                .split(|&byte| byte == b'\n')
                .filter(|line| !line.array_windows().any(|window| window == b"second"));
            files.insert(path, lines.flatten().copied().collect());
        }
    }
    files
}
