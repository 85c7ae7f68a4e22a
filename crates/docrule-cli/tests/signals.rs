//! A signal during a write leaves the previous output and no partial file.
#![cfg(unix)]

mod sandbox;

use std::{
    fs,
    os::unix::process::ExitStatusExt,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use sandbox::Sandbox;
use signal_hook::consts::{SIGINT, SIGTERM};

#[test]
fn a_signal_removes_the_partial_file() {
    for signal in [SIGINT, SIGTERM] {
        let sandbox = Sandbox::with_files(&[("out.jsonl", "previous")]);
        let count_files = || fs::read_dir(sandbox.path(".")).unwrap().count();
        // The command creates its partial file, and then blocks on its input.
        let mut child = sandbox
            .create_command("convert /dev/stdin --to jsonl -o out.jsonl")
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        let _open_stdin = child.stdin.take();
        while count_files() < 2 {
            assert_eq!(child.try_wait().unwrap(), None);
            thread::sleep(Duration::from_millis(5));
        }
        let script = format!("kill -{signal} {}", child.id());
        let kill_status = Command::new("sh").args(["-c", &script]).status().unwrap();
        assert!(kill_status.success());
        assert_eq!(child.wait().unwrap().signal(), Some(signal));
        assert_eq!(count_files(), 1);
        assert_eq!(sandbox.read_file("out.jsonl"), "previous");
    }
}
