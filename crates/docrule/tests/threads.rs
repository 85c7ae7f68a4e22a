//! Threads that share one pipeline, in a process without any environment variable for candle or rayon.

mod common;

use std::{
    env,
    process::Command,
    sync::{Arc, Barrier, mpsc},
    thread,
    time::Duration,
};

use candle_core::{DType, Tensor};
use common::{TestRun, convert_to_raw_text, load_pipeline};
use docrule::{
    Device, DocumentPredictions, Model, Pipeline, Precision, PredictOptions, PredictionMode,
    data::Extraction, sample,
};

const THREAD_COUNT: usize = 6;
const DEADLOCK_TIMEOUT: Duration = Duration::from_mins(10);

/// A tensor size at which candle runs an elementwise operation in its own thread pool.
const POOLED_ELEMENT_COUNT: usize = 1 << 17;

const _: () = {
    const fn assert_send_and_sync<T: Send + Sync>() {}
    assert_send_and_sync::<Pipeline>();
    assert_send_and_sync::<Model>();
};

#[derive(Debug, PartialEq)]
struct JobOutput {
    predictions: Vec<DocumentPredictions>,
    extractions: Vec<Extraction>,
}

/// Predicts and extracts with documents and a precision that depend on `job_index`.
fn run_job(pipeline: &Pipeline, job_index: usize) -> JobOutput {
    let documents = sample::generate(10 + job_index as u64, 8);
    let texts = Vec::from_iter(documents.iter().map(convert_to_raw_text));
    let options = PredictOptions {
        precision: Some([Precision::Int8, Precision::Int16, Precision::F32][job_index % 3]),
        mode: PredictionMode::Explained,
    };
    // The model is too small to use candle's pool, so this operation competes for it from a rayon worker.
    let use_candle_pool = || {
        let ones = Tensor::ones(POOLED_ELEMENT_COUNT, DType::F32, &Device::Cpu).unwrap();
        (&ones + &ones).unwrap()
    };
    let (predictions, _) = rayon::join(|| pipeline.predict(&documents, &options), use_candle_pool);
    let (_, extractions) = rayon::join(use_candle_pool, || pipeline.extract(&texts, &options));
    JobOutput {
        predictions: predictions.into_iter().map(Result::unwrap).collect(),
        extractions: extractions.into_iter().map(Result::unwrap).collect(),
    }
}

/// Runs this test binary again without the `variables`.
fn run_in_child_process(variables: &[String]) {
    let mut command = Command::new(env::current_exe().unwrap());
    for variable in variables {
        command.env_remove(variable);
    }
    let output = command.output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success() && stdout.contains("1 passed"),
        "{stdout}\n{stderr}"
    );
}

#[test]
fn threads_that_share_a_pipeline_get_the_sequential_results() {
    // Cargo's configuration sets `CANDLE_NUM_THREADS` for tests.
    let names = env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let variables = Vec::from_iter(
        names.filter(|name| name.starts_with("CANDLE_") || name.starts_with("RAYON_")),
    );
    if !variables.is_empty() {
        return run_in_child_process(&variables);
    }

    let directory = tempfile::tempdir().unwrap();
    let overrides = [
        "backbone=dreeam",
        "logic.method=milr",
        "training.loss=binary",
        "training.epochs=2",
        "scratch.width=16",
        "mentions.epochs=1",
    ];
    TestRun::new(60, 20, &overrides)
        .run(directory.path())
        .unwrap();

    // This pipeline has not run yet, so the threads also race to fill its caches.
    let shared_pipeline = Arc::new(load_pipeline(directory.path()));
    assert_eq!(shared_pipeline.components().len(), 4);
    let start_barrier = Arc::new(Barrier::new(THREAD_COUNT));
    let (sender, receiver) = mpsc::channel();
    for job_index in 0..THREAD_COUNT {
        let pipeline = Arc::clone(&shared_pipeline);
        let start_barrier = Arc::clone(&start_barrier);
        let sender = sender.clone();
        thread::spawn(move || {
            start_barrier.wait();
            sender
                .send((job_index, run_job(&pipeline, job_index)))
                .unwrap();
        });
    }
    drop(sender);
    let receive_output = |_| {
        receiver
            .recv_timeout(DEADLOCK_TIMEOUT)
            .expect("no thread deadlocks or panics")
    };
    let outputs = Vec::from_iter((0..THREAD_COUNT).map(receive_output));

    let sequential_pipeline = load_pipeline(directory.path());
    for (job_index, output) in outputs {
        assert!(
            output
                .predictions
                .iter()
                .any(|document| !document.predictions.is_empty())
        );
        assert!(
            output
                .extractions
                .iter()
                .any(|extraction| !extraction.facts.is_empty())
        );
        assert_eq!(output, run_job(&sequential_pipeline, job_index));
    }
}
