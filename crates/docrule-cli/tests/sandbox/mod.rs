//! Runs the `docrule` binary in a temporary directory.
#![allow(dead_code, reason = "each test file uses a different subset")]

use std::{fs, path::PathBuf, process::Command};

use serde_json::Value;
use tempfile::TempDir;

pub const BINARY_PATH: &str = env!("CARGO_BIN_EXE_docrule");

/// The arguments of a command: a string, which is split at whitespace, or a list of arguments.
pub trait CommandLine {
    fn to_arguments(&self) -> Vec<&str>;
}

impl CommandLine for str {
    fn to_arguments(&self) -> Vec<&str> {
        self.split_whitespace().collect()
    }
}

impl CommandLine for String {
    fn to_arguments(&self) -> Vec<&str> {
        self.as_str().to_arguments()
    }
}

impl<const N: usize> CommandLine for [&str; N] {
    fn to_arguments(&self) -> Vec<&str> {
        self.to_vec()
    }
}

impl CommandLine for Vec<&str> {
    fn to_arguments(&self) -> Vec<&str> {
        self.clone()
    }
}

/// What a command printed.
#[derive(Debug, PartialEq)]
pub struct CommandOutput {
    pub stdout: String,
    pub stderr: String,
}

/// A temporary working directory, which is deleted on drop.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Creates a sandbox with a file for each `(name, content)` of `files`.
    pub fn with_files(files: &[(&str, &str)]) -> Self {
        let sandbox = Self::new();
        for (name, content) in files {
            sandbox.write_file(name, content);
        }
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read_file(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn read_json(&self, name: &str) -> Value {
        self.read_file(name).parse().unwrap()
    }

    /// Writes the file `name`, and creates its parent directories.
    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn write_json(&self, name: &str, value: &impl serde::Serialize) {
        self.write_file(name, serde_json::to_string(value).unwrap());
    }

    /// Creates a `docrule` command whose working directory is the sandbox.
    pub fn create_command(&self, command_line: &(impl CommandLine + ?Sized)) -> Command {
        let mut command = Command::new(BINARY_PATH);
        command
            .current_dir(self.0.path())
            .args(command_line.to_arguments());
        command
    }

    /// Runs a command, and asserts that it succeeds.
    #[track_caller]
    pub fn run(&self, command_line: &(impl CommandLine + ?Sized)) -> CommandOutput {
        self.run_with_exit_code(command_line, 0)
    }

    /// Runs a command with `--json`, asserts that it succeeds, and parses its standard output.
    #[track_caller]
    pub fn run_json(&self, command_line: &(impl CommandLine + ?Sized)) -> Value {
        let mut arguments = command_line.to_arguments();
        arguments.push("--json");
        self.run(&arguments).stdout.parse().unwrap()
    }

    /// Asserts that a command exits with status 1, prints nothing to standard output, and prints
    /// `expected_error` to standard error.
    #[track_caller]
    pub fn assert_fails(&self, command_line: &(impl CommandLine + ?Sized), expected_error: &str) {
        let output = self.run_with_exit_code(command_line, 1);
        assert_eq!(output.stdout, "", "{}", output.stderr);
        assert_contains(&output.stderr, expected_error);
    }

    /// Runs a command, and asserts that it exits with `expected_exit_code`.
    #[track_caller]
    pub fn run_with_exit_code(
        &self,
        command_line: &(impl CommandLine + ?Sized),
        expected_exit_code: i32,
    ) -> CommandOutput {
        let output = self.create_command(command_line).output().unwrap();
        let stdout = String::from_utf8(output.stdout).unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(expected_exit_code), "{stderr}");
        CommandOutput { stdout, stderr }
    }
}

#[track_caller]
pub fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in:\n{text}");
}

#[track_caller]
pub fn assert_not_contains(text: &str, unexpected: &str) {
    assert!(
        !text.contains(unexpected),
        "unexpected {unexpected:?} in:\n{text}"
    );
}
