//! Trains a small model on the synthetic corpus, and scores it on held-out documents. It needs no download.
//!
//! ```sh
//! cargo run --release --example train_and_evaluate -- model
//! ```

use std::{env, error::Error, path::PathBuf};

use docrule::{Device, Event, Existing, Model, Training, eval::Scorer, recipe, sample};

fn main() -> Result<(), Box<dyn Error>> {
    let model_directory = PathBuf::from(
        env::args_os()
            .nth(1)
            .ok_or("usage: train_and_evaluate MODEL")?,
    );
    let train = sample::generate(1, 300);
    let dev = sample::generate(2, 50);
    let test = sample::generate(3, 50);

    let recipe = recipe::load("tiny", &["training.epochs=4"])?;
    let print_progress = &mut |event: Event| {
        if let Event::EpochFinished { epoch, .. } = event {
            println!(
                "epoch {}: loss {:.4}, dev F1 {:.3}",
                epoch.number, epoch.loss, epoch.dev_scores.f1
            );
        }
    };
    // `Existing::Resume` continues an interrupted run, and trains nothing if the run has finished.
    let training = Training::open(
        &model_directory,
        &recipe,
        [&train, &dev],
        Existing::Resume,
        &Device::Cpu,
        print_progress,
    )?;
    training.run(print_progress)?;

    let predictions = Model::load(&model_directory, &Device::Cpu)?.predict_all(&test)?;
    println!(
        "{}",
        Scorer::new(&test)?.with_train(&train).score(&predictions)?
    );
    Ok(())
}
