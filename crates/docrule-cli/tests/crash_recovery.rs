//! Kills, full disks and broken pipes lose no data, and names cannot inject escape sequences.
#![cfg(all(unix, feature = "neural"))]

mod fault_injection;
mod fixtures;
mod sandbox;

use std::{
    fs, io,
    process::{Command, Stdio},
    thread,
    time::Instant,
};

use fault_injection::assert_recovers_from_kills;
use fixtures::write_synthetic_splits;
use sandbox::{BINARY_PATH, Sandbox, assert_contains};

const TRAIN: &str = "train --train train.json --dev dev.json --recipe tiny --epochs 4 --resume \
                     --set scratch.width=16 --set mentions.epochs=1 -o model";

/// The unit of `ulimit -f`, in bytes.
const BLOCK_SIZE: usize = 512;

fn create_sandbox() -> Sandbox {
    let sandbox =
        Sandbox::with_files(&[("note.txt", "Ada was born in Kelby. Kelby lies in Westmark.")]);
    write_synthetic_splits(&sandbox.path("."), 60);
    sandbox
}

#[test]
#[ignore = "takes a minute"]
fn training_recovers_from_fifty_kills() {
    let sandbox = create_sandbox();
    let mut command = sandbox.create_command(&format!("{TRAIN} --backbone dreeam --logic milr"));
    assert_recovers_from_kills(&sandbox.path("model"), &mut command, 0);
}

#[test]
#[ignore = "takes a minute"]
fn a_killed_overwrite_leaves_the_old_model_or_the_new_one() {
    const EXTRACT: &str = "extract model note.txt --format jsonl";
    let sandbox = create_sandbox();
    let format_overwrite_command =
        |seed: usize| format!("{} --seed {seed}", TRAIN.replace("--resume", "--overwrite"));
    let start_time = Instant::now();
    let expected_outputs = [0, 1].map(|seed| {
        sandbox.run(&format_overwrite_command(seed));
        sandbox.run(EXTRACT)
    });
    let run_duration = start_time.elapsed() / 2;
    assert_ne!(expected_outputs[0], expected_outputs[1]);
    for kill_index in 0..30 {
        let mut child = sandbox
            .create_command(&format_overwrite_command(kill_index % 2))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        thread::sleep(run_duration.mul_f64(kill_index as f64 / 25.0));
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(expected_outputs.contains(&sandbox.run(EXTRACT)));
    }
}

/// Asserts that `command_line` fails and leaves no partial file when no file may exceed
/// `max_blocks` blocks. The limit makes writes fail as on a full disk.
#[track_caller]
fn assert_fails_with_file_size_limit(sandbox: &Sandbox, command_line: &str, max_blocks: usize) {
    let script = format!("trap '' XFSZ; ulimit -f {max_blocks}; exec \"$0\" {command_line}");
    let output = Command::new("sh")
        .current_dir(sandbox.path("."))
        .args(["-c", &script, BINARY_PATH])
        .output()
        .unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{command_line}: {stderr}");
    assert_contains(&stderr, "too large");
    for entry in fs::read_dir(sandbox.path(".")).unwrap() {
        let file_name = entry.unwrap().file_name();
        assert!(
            !file_name.to_string_lossy().starts_with('.'),
            "{file_name:?}"
        );
    }
}

#[test]
fn a_full_disk_leaves_the_previous_output() {
    let sandbox = create_sandbox();
    let read_weights = || fs::read(sandbox.path("model/model.safetensors")).unwrap();
    sandbox.run(TRAIN);
    let expected_weights = read_weights();
    fs::remove_dir_all(sandbox.path("model")).unwrap();
    // The weights are within the limit, and a checkpoint is not.
    assert_fails_with_file_size_limit(&sandbox, TRAIN, expected_weights.len() / BLOCK_SIZE + 1);
    sandbox.run(TRAIN);
    assert!(read_weights() == expected_weights);

    for command in [
        "predict model dev.json",
        "extract model note.txt --format graphml",
        "convert dev.json --to jsonl",
        "mine train.json --format json",
        "report model",
    ] {
        sandbox.write_file("out.html", "previous");
        assert_fails_with_file_size_limit(&sandbox, &format!("{command} -o out.html"), 1);
        assert_eq!(sandbox.read_file("out.html"), "previous");
    }
}

#[test]
fn a_broken_pipe_is_not_an_error() {
    let sandbox = create_sandbox();
    for command in [
        TRAIN,
        "predict model dev.json -o out.json",
        "predict model dev.json -o /dev/stdout",
        "extract model note.txt",
        "extract model note.txt -o /dev/stdout",
        "convert dev.json --to jsonl -o /dev/stdout",
        "stats dev.json",
        "mine train.json",
        "mine train.json --format json -o /dev/stdout",
        "eval out.json --gold dev.json",
        "recipe",
        "completions zsh",
        "--help",
    ] {
        let (_, broken_pipe) = io::pipe().unwrap();
        let status = sandbox
            .create_command(command)
            .stdout(broken_pipe.try_clone().unwrap())
            .stderr(broken_pipe)
            .status()
            .unwrap();
        assert_eq!(status.code(), Some(0), "{command}");
    }
    assert_contains(&sandbox.read_file("out.json"), "born_in");
}

#[test]
fn escape_sequences_in_names_do_not_reach_the_terminal() {
    let sandbox = create_sandbox();
    for file_name in ["train.json", "dev.json"] {
        let mut text = sandbox.read_file(file_name);
        for name in [
            "sample-",
            "born_in",
            "citizen_of",
            "person",
            "Ada",
            "Norvia",
        ] {
            text = text.replace(&format!("\"{name}"), &format!("\"\\u001b[2J{name}"));
        }
        assert!(text.contains("\\u001b"));
        sandbox.write_file(file_name, text);
    }
    for command in [
        TRAIN,
        "stats dev.json",
        "mine train.json",
        "mine train.json --examples 2",
        "mine train.json -o rules.json",
        "predict model dev.json -o out.json --explain /dev/stdout",
        "eval out.json --gold dev.json --train train.json --rules rules.json --breakdown",
        "infer rules.json --facts out.json --corpus dev.json --explain",
        "extract model note.txt",
    ] {
        let output = sandbox.run(command);
        let printed_text = output.stdout + &output.stderr;
        assert!(!printed_text.is_empty(), "{command}");
        assert!(!printed_text.contains('\u{1b}'), "{command}");
    }
}
