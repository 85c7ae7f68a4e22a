//! A build without CUDA reruns itself as a CUDA build. Shell scripts replace the programs that it calls.
#![cfg(all(unix, not(feature = "cuda")))]

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

#[test]
fn cuda_build_is_selected_only_with_a_gpu_and_nvcc() {
    let bin_directory = tempfile::tempdir().unwrap();
    let install_stub = |name: &str| {
        let path = bin_directory.path().join(name);
        fs::write(&path, "#!/bin/sh\necho \"$@\"\n").unwrap();
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    };
    // Without a rerun, the unknown preset ends the command immediately.
    let run_on_device = |device: &str| {
        let output = Command::new(env!("CARGO_BIN_EXE_xtask"))
            .env_clear()
            .env("PATH", bin_directory.path())
            .args(["reproduce", "sample", "--preset", "absent"])
            .args(["--device", device])
            .output()
            .unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    install_stub("cargo");
    assert!(run_on_device("auto").starts_with("error: the sample has no preset"));
    assert!(run_on_device("cuda").contains("this build has no CUDA support"));
    install_stub("nvidia-smi");
    assert!(run_on_device("auto").starts_with("note: there is a GPU, but no nvcc"));
    install_stub("nvcc");
    assert!(run_on_device("cpu").starts_with("error: the sample has no preset"));

    let cargo_arguments = run_on_device("auto");
    assert!(
        cargo_arguments.starts_with("run --release --package xtask --features cuda"),
        "{cargo_arguments}"
    );
    assert!(
        cargo_arguments.contains("-- reproduce sample --preset absent --device auto"),
        "{cargo_arguments}"
    );
}
