//! Compares a pretrained encoder's hidden states with those of transformers.

use anyhow::ensure;
use docrule::Device;
use docrule_backbone::{ForwardContext, PretrainedEncoder};
use docrule_kernels::Engine;
use serde::Deserialize;

use super::workload::{MAX_DIFFERENCE, Workload, compute_max_difference};

/// The output of `measure.py encode`.
#[derive(Deserialize)]
struct PytorchEncoding {
    /// One window of the first document, with its start and end tokens.
    token_ids: Vec<u32>,
    hidden_states: Vec<f32>,
    /// The largest difference between `hidden_states` and those from transformers' SDPA attention.
    sdpa_difference: f32,
}

pub fn compare_hidden_states(workload: &Workload) -> anyhow::Result<()> {
    let expected: PytorchEncoding = workload.measure_pytorch(&["encode"])?;
    let token_count = expected.token_ids.len();
    let pretrained = PretrainedEncoder::read(&workload.encoder_directory)?;

    let mut token_ids = Vec::new();
    for word in workload.documents[0].words.iter() {
        token_ids.extend(pretrained.tokenizer.tokenize_word(word)?);
    }
    ensure!(
        token_ids.starts_with(&expected.token_ids[1..token_count - 1]),
        "the tokenizers disagree"
    );

    let encoder = pretrained.into_encoder(&Device::Cpu)?;
    let mut context = ForwardContext::for_inference(Engine::F32);
    let hidden_states = encoder
        .compute_hidden_states(&expected.token_ids, &[token_count], &mut context)?
        .flatten_all()?
        .to_vec1::<f32>()?;
    let difference = compute_max_difference(&hidden_states, &expected.hidden_states)?;
    println!("largest difference over {token_count} tokens: {difference:.1e}");
    let sdpa_difference = expected.sdpa_difference;
    println!("between transformers' eager and SDPA attention: {sdpa_difference:.1e}");
    // In a deep encoder, `hidden_states` has a rounding error of about `sdpa_difference` itself.
    let tolerance = MAX_DIFFERENCE + sdpa_difference;
    ensure!(
        difference < tolerance,
        "the difference exceeds {tolerance:.1e}"
    );
    Ok(())
}
