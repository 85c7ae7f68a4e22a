//! Runs cargo with the `cuda` feature.

use std::{
    env,
    ffi::OsString,
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Context, ensure};
use docrule_cli::print_status;

use crate::files::resolve_repository_path;

/// Reruns this command as a CUDA build, if this build has no CUDA and the machine has a GPU and nvcc.
/// Returns whether it did.
pub fn rerun_with_cuda(device: &str) -> anyhow::Result<bool> {
    let is_available = |program: OsString, argument| {
        Command::new(program)
            .arg(argument)
            .output()
            .is_ok_and(|output| output.status.success())
    };
    if cfg!(feature = "cuda")
        || device.eq_ignore_ascii_case("cpu")
        || !is_available("nvidia-smi".into(), "--list-gpus")
    {
        return Ok(false);
    }
    let toolkit_nvcc =
        env::var_os("CUDA_HOME").map(|home| PathBuf::from(home).join("bin/nvcc").into());
    if !env::var_os("NVCC")
        .into_iter()
        .chain(toolkit_nvcc)
        .chain(["nvcc".into()])
        .any(|nvcc| is_available(nvcc, "--version"))
    {
        print_status!(
            "note: there is a GPU, but no nvcc to build for it; install the CUDA toolkit, or set NVCC"
        );
        return Ok(false);
    }
    print_status!(
        "There are a GPU and nvcc, so this continues as a CUDA build. The first takes about 15 CPU minutes."
    );
    let mut command = build_cargo_command("run --release --package xtask --features cuda");
    let status = command
        .arg("--")
        .args(env::args_os().skip(1))
        .status()
        .context("cannot run cargo")?;
    ensure!(
        status.success(),
        "the CUDA build failed or stopped; --device cpu runs without it"
    );
    Ok(true)
}

/// Builds `xtask` and `docrule` with CUDA, and returns their paths.
pub fn build_executables() -> anyhow::Result<Vec<PathBuf>> {
    let output = build_cargo_command(
        "build --release --locked --package xtask --package docrule-cli \
         --features xtask/cuda,docrule-cli/cuda --message-format json-render-diagnostics",
    )
    .stderr(Stdio::inherit())
    .output()
    .context("cannot run cargo")?;
    ensure!(output.status.success(), "the CUDA build failed");
    let mut executables = Vec::new();
    for message in
        serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>()
    {
        executables.extend(message?["executable"].as_str().map(PathBuf::from));
    }
    Ok(executables)
}

/// Runs clippy on the CUDA build, with warnings denied. It needs nvcc, and no GPU.
pub fn run_clippy() -> anyhow::Result<()> {
    let mut command = build_cargo_command(
        "clippy --locked --workspace --all-targets --features xtask/cuda,docrule-cli/cuda",
    );
    // Without this variable, candle's build script queries the GPU.
    command.env(
        "CUDA_COMPUTE_CAP",
        env::var_os("CUDA_COMPUTE_CAP").unwrap_or("80".into()),
    );
    ensure!(
        command
            .args(["--", "-D", "warnings"])
            .status()
            .context("cannot run cargo")?
            .success(),
        "clippy failed"
    );
    Ok(())
}

fn build_cargo_command(arguments: &str) -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    command
        .args(arguments.split(' '))
        .arg("--manifest-path")
        .arg(resolve_repository_path("Cargo.toml"));
    command
}
