//! `cargo xtask reproduce`, as a user runs it.

#[cfg(unix)]
#[path = "../../crates/docrule-cli/tests/fault_injection/mod.rs"]
mod fault_injection;

use std::{fs, path::Path, process::Command};

use serde_json::Value;

struct CommandOutput {
    /// Standard output.
    report: String,
    /// Standard error.
    log: String,
}

fn build_command(runs_directory: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_xtask"));
    command
        .arg("reproduce")
        .args(arguments.split(' '))
        .env("DOCRULE_RUNS", runs_directory);
    command
}

/// Runs `reproduce` with space-separated `arguments`. It must succeed.
fn run_reproduce(runs_directory: &Path, arguments: &str) -> CommandOutput {
    let output = build_command(runs_directory, arguments).output().unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{log}");
    CommandOutput {
        report: String::from_utf8(output.stdout).unwrap(),
        log,
    }
}

/// Returns the dev F1 cell of the first table row whose label starts with `label`.
fn find_f1_cell<'a>(report: &'a str, label: &str) -> &'a str {
    let row = report
        .lines()
        .find(|line| line.starts_with(&format!("| {label} ")))
        .unwrap_or_else(|| panic!("no row {label}: {report}"));
    row.split('|').nth(2).unwrap().trim()
}

#[test]
fn repeated_command_trains_only_new_runs() {
    let runs_directory = tempfile::tempdir().unwrap();
    let first = run_reproduce(runs_directory.path(), "sample --preset smoke");
    assert!(first.log.starts_with("Expected time"), "{}", first.log);
    assert!(first.log.contains("for 3 epochs"), "{}", first.log);
    for row_label in ["forward, two atoms", "beta, reverse"] {
        assert!(first.report.contains(row_label), "{}", first.report);
    }

    let second = run_reproduce(runs_directory.path(), "sample --preset smoke");
    assert_eq!(first.report, second.report);
    assert!(!second.log.contains("Training"), "{}", second.log);

    let third = run_reproduce(
        runs_directory.path(),
        "sample --preset smoke --weights 1e-3,0.1",
    );
    assert_eq!(third.log.matches("Training").count(), 1, "{}", third.log);
    let (_, last_line) = third.report.split_once("This is ").unwrap();
    let (stem, _) = last_line.split_once(".md, ").unwrap();
    assert!(!stem.ends_with("results"), "the default report must stay");

    let results: Value = fs::read_to_string(format!("{stem}.json"))
        .unwrap()
        .parse()
        .unwrap();
    let rows = results["rows"].as_array().unwrap();
    let runs = Vec::from_iter(rows.iter().map(|row| &row["runs"][0]));
    let [plain, mut selected, mut rejected] = runs[..] else {
        panic!("{results}")
    };
    // Test is scored only for the λ that is better on dev.
    if selected["test"].is_null() {
        std::mem::swap(&mut selected, &mut rejected);
    }
    assert!(plain["test"].is_object() && selected["test"].is_object());
    assert!(rejected["test"].is_null());
    assert!(selected["dev"]["f1"].as_f64() >= rejected["dev"]["f1"].as_f64());
}

#[test]
fn full_grid_has_every_cell_and_reuses_finished_runs() {
    let runs_directory = tempfile::tempdir().unwrap();
    let arguments = "sample --preset smoke --seeds 1,2 --set training.batch=20 \
                     --set scratch.width=16 --set evidence.fusion=false";
    let partial = run_reproduce(runs_directory.path(), arguments);
    let full = run_reproduce(
        runs_directory.path(),
        &format!("{arguments} --full --jobs 2"),
    );
    assert!(!full.log.contains("Training ATLOP + BCBR"), "{}", full.log);
    assert!(full.log.contains("Training ATLOP + MILR"), "{}", full.log);
    assert_eq!(
        find_f1_cell(&partial.report, "ATLOP + BCBR,"),
        find_f1_cell(&full.report, "ATLOP + BCBR,")
    );

    for backbone in ["BiLSTM", "GAIN", "ATLOP", "DREEAM"] {
        for framework in ["", " + LogiRE", " + MILR", " + BCBR,"] {
            assert!(find_f1_cell(&full.report, &format!("{backbone}{framework}")).contains('±'));
        }
    }
    for label in ["DREEAM + BR,", "DREEAM + BC,"] {
        assert!(find_f1_cell(&full.report, label).contains('±'));
    }
    let report_file_count = fs::read_dir(runs_directory.path().join("sample/smoke"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name())
        .filter(|name| name.to_string_lossy().starts_with("results-full"))
        .count();
    assert_eq!(report_file_count, 4, "Markdown, JSON and two figures");
}

#[test]
#[ignore = "needs DOCRULE_DATA"]
fn dwie_report_has_published_scores_and_mined_rules() {
    let runs_directory = tempfile::tempdir().unwrap();
    let data_directory = std::env::var("DOCRULE_DATA").unwrap();
    assert!(Path::new(&data_directory).join("dwie/dev.json").exists());
    let output = run_reproduce(
        runs_directory.path(),
        "dwie --preset smoke --set encoder=scratch --set training.epochs=2",
    );
    for expected in ["paper's F1", "73.19", "gpe0"] {
        assert!(output.report.contains(expected), "{}", output.report);
    }
}

#[test]
#[cfg(unix)]
#[ignore = "takes a minute"]
fn reproduction_recovers_from_kills() {
    let runs_directory = tempfile::tempdir().unwrap();
    let mut command = build_command(
        runs_directory.path(),
        "sample --preset smoke --frameworks none,milr,bcbr",
    );
    fault_injection::assert_recovers_from_kills(
        &runs_directory.path().join("sample"),
        &mut command,
        0,
    );
}
