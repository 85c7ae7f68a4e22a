//! Compiles the CUDA kernels to PTX, which the driver compiles for the installed GPU at run time.

use std::{env, path::PathBuf, process::Command};

fn main() -> Result<(), String> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_CUDA").is_none() {
        return Ok(());
    }
    println!("cargo::rerun-if-changed=kernels");
    let nvcc = find_nvcc();
    let output_directory = env::var_os("OUT_DIR").ok_or("cargo did not set OUT_DIR")?;
    let status = Command::new(&nvcc)
        .args([
            "--ptx",
            "-std=c++17",
            "-O3",
            "-arch=compute_80",
            "kernels/all.cu",
            "-o",
        ])
        .arg(PathBuf::from(output_directory).join("all.ptx"))
        .status()
        .map_err(|cause| {
            format!(
                "cannot run {}: {cause}; set NVCC or CUDA_HOME",
                nvcc.display()
            )
        })?;
    if status.success() {
        Ok(())
    } else {
        Err(format!("nvcc failed: {status}"))
    }
}

/// Returns `$NVCC`, or else `$CUDA_HOME/bin/nvcc` if it exists, or else `nvcc` on the search path.
fn find_nvcc() -> PathBuf {
    let toolkit_nvcc = env::var_os("CUDA_HOME")
        .map(|home| PathBuf::from(home).join("bin/nvcc"))
        .filter(|path| path.exists());
    env::var_os("NVCC")
        .map(PathBuf::from)
        .or(toolkit_nvcc)
        .unwrap_or("nvcc".into())
}
