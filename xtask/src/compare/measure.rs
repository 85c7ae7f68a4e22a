//! Times docrule's side of a speed comparison, in a process of its own.

use std::{path::PathBuf, time::Instant};

use candle_core::Tensor;
use docrule::{
    Architecture, Device, Pipeline, Precision, PredictOptions, Recipe, create_initial_backbone,
    recipe,
    train::{LogicMethod, Trainer},
};
use docrule_backbone::{Backbone, EncoderSpec};
use docrule_data::{Corpus, Document};
use docrule_kernels::{Engine, Linear, Parameter};
use serde::{Deserialize, Serialize};

/// The documents in a training step on a GPU. A CPU takes one.
pub const GPU_BATCH_SIZE: usize = 4;

/// The timed passes over the documents on a GPU, after one warm-up pass. A CPU times one pass after one document.
pub const GPU_PASS_COUNT: usize = 3;

/// Time docrule alone, for `compare`
#[derive(clap::Args)]
pub struct Args {
    task: TimedTask,
    backbone: Architecture,
    precision: Precision,
    device: String,
    dropout: f32,
    encoder: String,
    documents_path: PathBuf,
    /// The corpus that the documents are from, which gives the relations and the rules
    corpus_path: PathBuf,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum TimedTask {
    Train,
    Predict,
}

impl TimedTask {
    pub const ALL: [Self; 2] = [Self::Train, Self::Predict];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Train => "train",
            Self::Predict => "predict",
        }
    }
}

/// One timing, as this command and `measure.py` print it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Measurement {
    pub task: String,
    pub model: String,
    pub precision: String,
    /// The time for one document.
    pub seconds: f64,
    pub peak_bytes: Option<f64>,
    /// The FLOP/s of one large matmul with packed weights.
    pub peak_flops: Option<f64>,
    /// The fraction of `seconds` that the linear layers and the classifier would take at `peak_flops`.
    pub utilization: Option<f64>,
}

/// The total time of the timed passes.
struct Timing {
    /// The number of rules in the rule loss, if it is on.
    rule_count: Option<usize>,
    seconds: f64,
}

/// The inputs of a timing.
struct Benchmark {
    recipe: Recipe,
    device: Device,
    documents: Vec<Document>,
    corpus: Vec<Document>,
    pass_count: usize,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let device = docrule::open_device(&args.device)?;
    let is_on_cpu = device.is_cpu();
    let benchmark = Benchmark {
        recipe: load_published_recipe(&args, is_on_cpu)?,
        device,
        documents: Corpus::read(&args.documents_path)?.documents,
        corpus: Corpus::read(&args.corpus_path)?.documents,
        pass_count: if is_on_cpu { 1 } else { GPU_PASS_COUNT },
    };
    let backbone = benchmark.create_backbone()?;
    let forward_flops = count_forward_flops(&backbone, &benchmark.documents)?;
    let (timings, flops) = match args.task {
        // The backward pass has two matmuls for each one of the forward pass.
        TimedTask::Train => (
            benchmark.time_training(backbone)?,
            forward_flops.map(|flops| 3.0 * flops),
        ),
        TimedTask::Predict => (vec![benchmark.time_prediction(backbone)?], forward_flops),
    };

    let peak_bytes = read_peak_memory().filter(|_| is_on_cpu);
    let engine = args.precision.select_engine(&benchmark.device);
    let peak_flops = measure_peak_flops(engine, &benchmark.device)?;
    let precision = match engine {
        Engine::Bf16 => "bf16".to_owned(),
        _ => format!("{:?}", args.precision).to_lowercase(),
    };
    let mut measurements = Vec::new();
    for timing in timings {
        let seconds = timing.seconds / (benchmark.pass_count * benchmark.documents.len()) as f64;
        measurements.push(Measurement {
            precision: match timing.rule_count {
                Some(rule_count) => format!("{precision}, with {rule_count} rules"),
                None => precision.clone(),
            },
            seconds,
            peak_bytes,
            peak_flops: Some(peak_flops),
            utilization: flops.map(|flops| flops / peak_flops / seconds),
            ..Measurement::default()
        });
    }
    println!("{}", serde_json::to_string(&measurements)?);
    Ok(())
}

impl Benchmark {
    fn create_backbone(&self) -> anyhow::Result<Backbone> {
        Ok(create_initial_backbone(
            &self.recipe,
            &self.corpus,
            &self.device,
            &mut |_| {},
        )?)
    }

    /// Times training. ATLOP on a GPU is also timed with BCBR's rule loss.
    fn time_training(&self, backbone: Backbone) -> anyhow::Result<Vec<Timing>> {
        let mut trainers = vec![Trainer::new(backbone, &self.recipe, &self.documents, &[])?];
        let mut timings = vec![Timing {
            rule_count: None,
            seconds: 0.0,
        }];
        if !self.device.is_cpu() && self.recipe.backbone == Architecture::Atlop {
            let mut recipe = self.recipe.clone();
            recipe.logic.method = LogicMethod::Bcbr;
            let rules = docrule::prepare_rules(&recipe, &self.corpus)?
                .unwrap_or_default()
                .rules;
            trainers.push(Trainer::new(
                self.create_backbone()?,
                &recipe,
                &self.documents,
                &rules,
            )?);
            timings.push(Timing {
                rule_count: Some(rules.len()),
                seconds: 0.0,
            });
        }

        let step_count = trainers[0].steps_per_epoch();
        let warmup_step_count = if self.device.is_cpu() { 1 } else { step_count };
        for trainer in &mut trainers {
            trainer.run_steps(0..warmup_step_count)?;
        }
        // The trainers alternate, so that a drift of the clock rate affects them equally.
        for pass in 1..=self.pass_count {
            for (trainer, timing) in trainers.iter_mut().zip(&mut timings) {
                let start_time = Instant::now();
                trainer.run_steps(pass * step_count..(pass + 1) * step_count)?;
                timing.seconds += start_time.elapsed().as_secs_f64();
            }
        }
        Ok(timings)
    }

    /// Times prediction. Like PyTorch's side, a CPU predicts one document at a time.
    fn time_prediction(&self, backbone: Backbone) -> anyhow::Result<Timing> {
        let pipeline = Pipeline::new(backbone, self.recipe.training.precision);
        let options = PredictOptions::default();
        let batch_size = if self.device.is_cpu() {
            1
        } else {
            self.documents.len()
        };
        pipeline.predict_all(&self.documents[..batch_size], &options)?;

        let start_time = Instant::now();
        for _ in 0..self.pass_count {
            for batch in self.documents.chunks(batch_size) {
                pipeline.predict_all(batch, &options)?;
            }
        }
        Ok(Timing {
            rule_count: None,
            seconds: start_time.elapsed().as_secs_f64(),
        })
    }
}

/// Loads the recipe with the published block size, loss and windows of 512 tokens.
fn load_published_recipe(args: &Args, is_on_cpu: bool) -> anyhow::Result<Recipe> {
    let recipe_name = match args.backbone {
        Architecture::Bilstm => "paper-bilstm",
        Architecture::Gain => "paper-gain",
        Architecture::PairGrid => "gpu",
        _ => "paper",
    };
    let mut recipe = recipe::load(recipe_name, &["logic.method=none"])?;
    recipe.backbone = args.backbone;
    recipe.training.batch_size = if is_on_cpu { 1 } else { GPU_BATCH_SIZE };
    recipe.training.precision = args.precision;
    recipe.training.dropout = args.dropout;
    if args.dropout == 0.0 {
        recipe.training.head_dropout = 0.0;
    }
    if args.backbone != Architecture::Bilstm {
        recipe.encoder = args.encoder.clone();
    }
    Ok(recipe)
}

/// Counts the FLOPs of the encoder's linear layers and the classifier, as a mean over `documents`.
///
/// Attention is not counted. Returns `None` for backbones other than ATLOP and DREEAM.
fn count_forward_flops(backbone: &Backbone, documents: &[Document]) -> anyhow::Result<Option<f64>> {
    let config = backbone.config();
    let EncoderSpec::Bert(encoder) = &config.encoder else {
        return Ok(None);
    };
    if !config.architecture.uses_mention_markers() {
        return Ok(None);
    }
    let weights_per_token = encoder.layer_count
        * encoder.hidden_size
        * (4 * encoder.hidden_size + 2 * encoder.intermediate_size);
    let weights_per_pair =
        encoder.hidden_size * config.settings.bilinear_block_size * config.class_count();
    let mut multiplication_count = 0;
    for document in documents {
        let input = backbone.tokenize(document)?;
        multiplication_count +=
            input.token_count() * weights_per_token + input.pair_count() * weights_per_pair;
    }
    Ok(Some(
        2.0 * multiplication_count as f64 / documents.len() as f64,
    ))
}

/// Measures the best FLOP/s of one large linear layer whose weights are already packed.
fn measure_peak_flops(engine: Engine, device: &Device) -> anyhow::Result<f64> {
    const TRIAL_COUNT: usize = 6;
    const CALLS_PER_TRIAL: usize = 3;
    let [row_count, input_size, output_size] = if device.is_cpu() {
        [1024, 768, 3072]
    } else {
        [4096, 16384, 8192]
    };
    let create_random = |shape: &[usize]| Tensor::rand(-1f32, 1.0, shape, device);
    let linear = Linear {
        weight: Parameter::new("weight", &create_random(&[output_size, input_size])?)?,
        bias: Parameter::new("bias", &create_random(&[output_size])?)?,
    };
    let input = create_random(&[row_count, input_size])?;
    let mut min_seconds = f64::INFINITY;
    for _ in 0..TRIAL_COUNT {
        let start_time = Instant::now();
        for _ in 0..CALLS_PER_TRIAL {
            engine.linear(&input, &linear)?;
        }
        device.synchronize()?;
        min_seconds = min_seconds.min(start_time.elapsed().as_secs_f64());
    }
    Ok((2 * CALLS_PER_TRIAL * row_count * input_size * output_size) as f64 / min_seconds)
}

/// Returns this process's peak resident memory in bytes, or `None` on systems other than Linux.
fn read_peak_memory() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let value = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))?;
    let kibibytes: f64 = value.trim_end_matches("kB").trim().parse().ok()?;
    Some(kibibytes * 1024.0)
}
