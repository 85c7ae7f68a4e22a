//! Compares the logits of an imported checkpoint with those that it gives in PyTorch.

use anyhow::{Context, ensure};
use docrule::{Architecture, Device};
use docrule_backbone::{Backbone, ForwardContext, ImportPaths};
use docrule_kernels::Engine;

use super::workload::{MAX_DIFFERENCE, Workload, capture_stdout, compute_max_difference};

pub fn compare_logits(workload: &Workload) -> anyhow::Result<()> {
    compare_architecture(workload, Architecture::Atlop)?;
    compare_architecture(workload, Architecture::Dreeam)
}

fn compare_architecture(workload: &Workload, architecture: Architecture) -> anyhow::Result<()> {
    let directory = workload.temporary_directory.path();
    let mut command = workload.build_script_command("checkpoint.py");
    command
        .arg(directory)
        .args(["--model", &architecture.to_string().to_lowercase()]);
    capture_stdout(&mut command)?;
    // Indexed by document, ordered pair and class.
    let expected_logits: Vec<Vec<Vec<f32>>> =
        serde_json::from_str(&docrule_data::read_text(&directory.join("logits.json"))?)?;

    let paths = ImportPaths {
        checkpoint_file: &directory.join("model.ckpt"),
        encoder_directory: &workload.encoder_directory,
        relations_file: &directory.join("rel2id.json"),
    };
    let backbone = Backbone::import(architecture, &paths, &Device::Cpu)?;
    let window_size = backbone.config().settings.window_size;
    let mut differences = Vec::new();
    let mut two_window_count = 0;
    for (document, expected) in workload.documents.iter().zip(expected_logits) {
        let input = backbone.tokenize(document)?;
        // The published programs truncate a document after two windows.
        if input.token_count() > 2 * window_size {
            continue;
        }
        let logits = backbone
            .compute_logits(&[&input], &mut ForwardContext::for_inference(Engine::F32))?
            .flatten_all()?
            .to_vec1::<f32>()?;
        let difference = compute_max_difference(&logits, &expected.concat())
            .with_context(|| format!("the logits of {:?}", document.title))?;
        differences.push(difference);
        two_window_count += usize::from(input.token_count() > window_size);
    }

    let one_window_count = differences.len() - two_window_count;
    let difference = differences
        .into_iter()
        .max_by(f32::total_cmp)
        .context("no document fits in two windows")?;
    println!(
        "{architecture}: largest difference {difference:.1e}, over {one_window_count} documents \
         of one window and {two_window_count} of two"
    );
    ensure!(
        difference < MAX_DIFFERENCE,
        "the difference exceeds {MAX_DIFFERENCE:e}"
    );
    Ok(())
}
