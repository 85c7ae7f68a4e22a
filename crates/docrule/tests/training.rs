//! Training runs on the sample: they are reproducible and resumable, and they protect their directory.

mod common;

use std::{fs, path::Path};

use common::{TestRun, assert_error_contains, load_pipeline, predict_candidates, replace_in_file};
use docrule::{
    Device, Existing, History, Model, Precision, PredictOptions, PredictionMode,
    create_initial_backbone,
    data::{CorpusFormat, Document, write_corpus},
    eval::Scorer,
    recipe, sample,
    train::Trainer,
};

fn create_run(overrides: &[&str], existing: Existing, epoch_limit: usize) -> TestRun {
    let base = [
        "training.epochs=4",
        "training.batch=3",
        "training.dropout=0.1",
        "scratch.width=16",
        "logic.miner.k=0.5",
        "refinement=none",
    ];
    TestRun::new(10, 3, &base)
        .with_overrides(overrides)
        .with_existing(existing)
        .with_epoch_limit(epoch_limit)
}

fn read_weights(directory: &Path) -> Vec<u8> {
    fs::read(directory.join("model.safetensors")).unwrap()
}

fn list_losses(history: &History) -> Vec<[f64; 2]> {
    history
        .epochs
        .iter()
        .map(|epoch| [epoch.loss, epoch.rule_loss])
        .collect()
}

#[test]
fn run_resumed_from_one_without_rules_repeats_an_uninterrupted_run() {
    let root = tempfile::tempdir().unwrap();
    let uninterrupted = root.path().join("uninterrupted");
    let resumed = root.path().join("resumed");
    let expected = create_run(&[], Existing::Refuse, 4)
        .run(&uninterrupted)
        .unwrap();
    assert!(expected.epochs[1].rule_loss == 0.0 && expected.epochs[2].rule_loss > 0.0);
    assert!(!uninterrupted.join("checkpoint.safetensors").exists());

    let resume = |overrides: &[&str], epoch_limit| {
        create_run(overrides, Existing::Resume, epoch_limit).run(&resumed)
    };
    resume(&["logic.method=none"], 2).unwrap();
    resume(&[], 3).unwrap();
    let unused_settings = [
        "logic.method=bcbr",
        "logic.milr.weight=0.5",
        "logic.logire.rounds=2",
    ];
    resume(&unused_settings, 3).unwrap();
    assert_error_contains(
        resume(&["logic.weight=0.5"], 4),
        "logic.weight = 0.001, not 0.5",
    );
    assert_eq!(
        list_losses(&resume(&[], 4).unwrap()),
        list_losses(&expected)
    );
    assert!(read_weights(&resumed) == read_weights(&uninterrupted));
    assert_eq!(
        create_run(&[], Existing::Resume, 4)
            .run(&uninterrupted)
            .unwrap(),
        expected
    );

    // Both the rule loss and the seed affect the weights.
    for setting in ["logic.method=none", "seed=1"] {
        let history = create_run(&[setting], Existing::Overwrite, 4)
            .run(&root.path().join("other"))
            .unwrap();
        assert_ne!(history.epochs[3].loss, expected.epochs[3].loss);
    }
}

#[test]
fn only_applying_gradients_changes_the_weights() {
    let train = sample::generate(1, 4);
    let recipe = recipe::load("tiny", &["scratch.width=16", "training.dropout=0.1"]).unwrap();
    let create_trainer = || {
        let backbone = create_initial_backbone(&recipe, &train, &Device::Cpu, &mut |_| {}).unwrap();
        Trainer::new(backbone, &recipe, &train, &[]).unwrap()
    };
    let predict = |trainer: &Trainer| predict_candidates(trainer.pipeline(), &train[..1]);
    let mut expected_trainer = create_trainer();
    let expected_losses = expected_trainer.run_steps(0..3).unwrap();

    let mut trainer = create_trainer();
    let mut steps = Vec::new();
    for step_index in 0..3 {
        let predictions = predict(&trainer);
        let step = trainer.compute_gradients(step_index).unwrap();
        assert_eq!(predict(&trainer), predictions);
        steps.push(trainer.apply_gradients(step).unwrap());
    }
    assert_eq!(trainer.download_losses(&steps).unwrap(), expected_losses);
    assert_eq!(predict(&trainer), predict(&expected_trainer));
    assert_ne!(predict(&trainer), predict(&create_trainer()));
}

#[test]
fn existing_directory_is_never_overwritten_by_accident() {
    let root = tempfile::tempdir().unwrap();
    let directory = &root.path().join("model");
    create_run(&[], Existing::Refuse, 1).run(directory).unwrap();
    let original_weights = read_weights(directory);
    let resuming_run = create_run(&[], Existing::Resume, 2);
    let overwriting_run = create_run(&[], Existing::Overwrite, 1);
    for (run, expected) in [
        (
            create_run(&[], Existing::Refuse, 1),
            "already holds a model",
        ),
        (resuming_run.with_overrides(&["seed=2"]), "seed = 66, not 2"),
        (
            resuming_run.with_train(&sample::generate(5, 10)),
            "other training or dev",
        ),
        (
            overwriting_run.with_overrides(&["model.block=5"]),
            "does not divide",
        ),
        (
            overwriting_run.with_overrides(&["encoder=./absent"]),
            "is not a directory",
        ),
    ] {
        assert_error_contains(run.run(directory), expected);
    }
    assert_error_contains(overwriting_run.run(root.path()), "holds other files");
    assert!(read_weights(directory) == original_weights);

    let data_directory = &root.path().join("data");
    write_corpus(
        &data_directory.join("training.json"),
        &sample::generate(1, 2),
        CorpusFormat::Docred,
    )
    .unwrap();
    assert_error_contains(overwriting_run.run(data_directory), "holds other files");

    let locked_directory = &root.path().join("locked");
    let _open_run = resuming_run.open(locked_directory).unwrap();
    assert_error_contains(overwriting_run.run(locked_directory), "another run");
    assert_error_contains(
        Model::load(locked_directory, &Device::Cpu),
        "no epoch has been saved",
    );
}

#[test]
fn errors_name_the_corrupt_file_or_the_invalid_corpus() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    create_run(&[], Existing::Refuse, 1).run(directory).unwrap();
    for name in ["checkpoint.safetensors", "model.safetensors"] {
        let file = fs::File::options()
            .write(true)
            .open(directory.join(name))
            .unwrap();
        file.set_len(20_000).unwrap();
    }
    assert_error_contains(
        create_run(&[], Existing::Resume, 2).run(directory),
        "checkpoint.safetensors: not a complete checkpoint",
    );
    assert_error_contains(Model::load(directory, &Device::Cpu), "model.safetensors: ");
    replace_in_file(
        &directory.join("model.json"),
        "\"format\": 1",
        "\"format\": 2",
    );
    assert_error_contains(
        Model::load(directory, &Device::Cpu),
        "has format 2; this docrule reads format 1",
    );

    let run = create_run(&[], Existing::Overwrite, 1);
    assert_error_contains(
        run.with_overrides(&["training.encoder_rate=1e30"])
            .run(directory),
        "diverged at step 2",
    );

    let mut renamed = sample::generate(1, 2);
    for label in renamed
        .iter_mut()
        .flat_map(|document| document.labels.iter_mut().flatten())
    {
        label.relation.make_ascii_uppercase();
    }
    assert_error_contains(run.with_train(&renamed).run(directory), "share no relation");

    let remove_labels = |document| Document {
        labels: None,
        ..document
    };
    let unlabelled = Vec::from_iter(sample::generate(1, 2).into_iter().map(remove_labels));
    assert_error_contains(
        run.with_train(&unlabelled)
            .with_overrides(&["logic.method=none"])
            .run(directory),
        "without labels",
    );
}

#[test]
fn model_learns_the_sample_and_keeps_its_best_epoch() {
    let directory = tempfile::tempdir().unwrap();
    let run = TestRun::new(
        150,
        20,
        &["training.epochs=4", "scratch.width=32", "refinement=none"],
    );
    let history = run.run(directory.path()).unwrap();
    let predictions = Model::load(directory.path(), &Device::Cpu)
        .unwrap()
        .predict_all(&run.dev)
        .unwrap();
    let f1 = Scorer::new(&run.dev)
        .unwrap()
        .score(&predictions)
        .unwrap()
        .f1;
    assert_eq!(
        f1,
        history
            .epochs
            .iter()
            .map(|epoch| epoch.dev_scores.f1)
            .fold(0.0, f64::max)
    );
    assert!(f1 > 0.5, "{f1}");
}

#[test]
fn model_predicts_at_the_precision_of_its_training() {
    let directory = tempfile::tempdir().unwrap();
    let history = create_run(&["training.precision=int16"], Existing::Refuse, 1)
        .run(directory.path())
        .unwrap();
    assert_eq!(History::read(directory.path()).unwrap(), Some(history));

    let documents = sample::generate(3, 2);
    let pipeline = load_pipeline(directory.path());
    let options = PredictOptions {
        precision: Some(Precision::Int16),
        mode: PredictionMode::Candidates { min_score: 0.0 },
    };
    assert_eq!(
        pipeline.predict_all(&documents, &options).unwrap(),
        predict_candidates(&pipeline, &documents)
    );
}
