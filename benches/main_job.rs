//! Benchmarks of the miner, the rule loss and a training step.
//!
//! With `DOCRULE_DATA` set they run on DWIE, with MiniLM as the encoder. Otherwise they run on the
//! sample, with the tiny encoder. Each benchmark's name says which.

use std::{hint::black_box, ops::Range, path::Path};

use candle_core::{Device, Var};
use criterion::{Criterion, SamplingMode, Throughput};
use docrule::{Recipe, create_initial_backbone, recipe, sample, train::Trainer};
use docrule_data::{Corpus, Document, Vocabulary, get_pair_index};
use docrule_loss::{ConsistencyLoss, Threshold};
use docrule_miner::mine;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The documents in the training benchmark, one for each step.
const STEP_COUNT: usize = 8;

struct Workload {
    name: &'static str,
    train: Vec<Document>,
    dev: Vec<Document>,
    recipe: Recipe,
}

fn main() {
    let workload = load_workload();
    let mut criterion = Criterion::default().configure_from_args();
    bench_miner(&mut criterion, &workload);
    bench_rule_loss(&mut criterion, &workload);
    bench_training_step(&mut criterion, &workload);
    criterion.final_summary();
}

fn load_workload() -> Workload {
    let overrides = ["logic.start=0", "logic.warmup=0", "training.epochs=1000"];
    let Some(data_directory) = std::env::var_os("DOCRULE_DATA") else {
        return Workload {
            name: "sample",
            train: sample::generate(1, 300),
            dev: sample::generate(2, 50),
            recipe: recipe::load("tiny", &overrides).unwrap(),
        };
    };
    let directory = Path::new(&data_directory).join("dwie");
    let read_documents = |file_name| Corpus::read(directory.join(file_name)).unwrap().documents;
    Workload {
        name: "dwie",
        train: read_documents("train_annotated.json"),
        dev: read_documents("dev.json"),
        recipe: recipe::load("atlop", &overrides).unwrap(),
    }
}

fn bench_miner(criterion: &mut Criterion, workload: &Workload) {
    for max_length in [2, 3] {
        let options = docrule_miner::Options {
            max_length,
            ..workload.recipe.logic.miner.clone()
        };
        let id = format!("miner/{}/length {max_length}", workload.name);
        criterion.bench_function(&id, |bencher| {
            bencher.iter(|| mine(black_box(&workload.train), &options).unwrap())
        });
    }
}

/// Times the forward and backward pass of the mined rules over all dev documents.
fn bench_rule_loss(criterion: &mut Criterion, workload: &Workload) {
    let facts = workload.train.iter().flat_map(Document::facts);
    let relations = Vocabulary::sorted(facts.map(|fact| &fact.relation));
    let rules = mine(&workload.train, &workload.recipe.logic.miner)
        .unwrap()
        .rules;
    let loss = ConsistencyLoss::new(&rules, &relations, Threshold::FirstColumn).unwrap();
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut group = criterion.benchmark_group(format!("rule loss/{}", workload.name));
    group
        .throughput(Throughput::Elements(workload.dev.len() as u64))
        .sample_size(20);
    // A trained model rejects nearly every fact. With random logits, half of all facts hold.
    for (case_name, negative_range) in [("trained", -12.0..-1.0), ("random", -1.0..1.0)] {
        let mut inputs = Vec::new();
        for document in &workload.dev {
            let logits = generate_logits(document, &relations, &negative_range, &mut rng);
            inputs.push((logits, vec![""; document.entities.len()]));
        }
        group.bench_function(case_name, |bencher| {
            bencher.iter(|| {
                for (logits, entity_types) in &inputs {
                    black_box(loss.sum(logits, entity_types).unwrap().backward().unwrap());
                }
            });
        });
    }
}

/// Generates logits that are mostly positive for gold facts, in `negative_range` for other facts, and 0 for the threshold.
fn generate_logits(
    document: &Document,
    relations: &Vocabulary,
    negative_range: &Range<f32>,
    rng: &mut ChaCha8Rng,
) -> Var {
    let entity_count = document.entities.len();
    let pair_count = entity_count * (entity_count - 1);
    let class_count = relations.len() + 1;
    let mut values = vec![0.0; pair_count * class_count];
    for row in values.chunks_mut(class_count) {
        row[1..].fill_with(|| rng.random_range(negative_range.clone()));
    }
    for fact in document.facts() {
        if let Some(relation_id) = relations.get_id(&fact.relation) {
            let pair_index = get_pair_index(entity_count, fact.head, fact.tail);
            values[pair_index * class_count + relation_id as usize + 1] =
                rng.random_range(-1.0..4.0);
        }
    }
    Var::from_vec(values, (pair_count, class_count), &Device::Cpu).unwrap()
}

/// Times one step on each of `STEP_COUNT` documents, with the rule loss.
fn bench_training_step(criterion: &mut Criterion, workload: &Workload) {
    let Workload {
        name,
        train,
        recipe,
        ..
    } = workload;
    let mut group = criterion.benchmark_group(format!("training step/{name}"));
    group
        .throughput(Throughput::Elements(STEP_COUNT as u64))
        .sample_size(10)
        .sampling_mode(SamplingMode::Flat);
    // Created lazily, so that a filtered run downloads no encoder.
    let mut trainer = None;
    group.bench_function(format!("{STEP_COUNT} documents"), |bencher| {
        let trainer = trainer.get_or_insert_with(|| {
            let backbone =
                create_initial_backbone(recipe, train, &Device::Cpu, &mut |_| {}).unwrap();
            let rules = mine(train, &recipe.logic.miner).unwrap().rules;
            Trainer::new(backbone, recipe, &train[..STEP_COUNT], &rules).unwrap()
        });
        bencher.iter(|| trainer.run_steps(0..STEP_COUNT).unwrap());
    });
}
