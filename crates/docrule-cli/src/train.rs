//! `docrule train`.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::ensure;
use docrule::{
    Event, Existing, History, Recipe, Refinement, TrainError, Training, open_device, recipe,
    train::LogicMethod,
};
use docrule_cli::{
    print_status,
    progress::{ProgressReporter, warn_of_unfinished_run},
};

use crate::{input::read_corpus, refinement::warn_of_stored_facts};

/// The backbones that have a built-in recipe of the same name, which is their default recipe.
const BACKBONES_WITH_RECIPES: [&str; 4] = ["dreeam", "gain", "bilstm", "pair-grid"];

/// Train a model, keep the epoch with the best dev F1, and fit a refiner on the dev corpus
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  docrule train --train train.json --dev dev.json -o model --epochs 5"
)]
pub struct TrainArgs {
    /// The labelled training corpus
    #[arg(long, value_name = "CORPUS")]
    train: PathBuf,
    /// The labelled corpus on which the best epoch is selected and the refiner is fitted
    #[arg(long, value_name = "CORPUS")]
    dev: PathBuf,
    /// The output directory for the model
    #[arg(short, long, value_name = "MODEL")]
    output: PathBuf,
    /// A TOML file, or a built-in recipe such as tiny, gpu or paper, which `docrule recipe` prints
    /// [default: that of --backbone dreeam, gain, bilstm or pair-grid, and otherwise default]
    #[arg(long, value_name = "FILE")]
    recipe: Option<String>,
    /// The model architecture: atlop, dreeam, gain, bilstm or pair-grid
    #[arg(long)]
    backbone: Option<String>,
    /// A BERT, DistilBERT, RoBERTa, XLM-R or ModernBERT encoder: its name on the Hugging Face hub, a
    /// directory, or "scratch". For bilstm, a GloVe text file or "scratch"
    #[arg(long, value_name = "NAME_OR_DIR")]
    encoder: Option<String>,
    /// The method that applies logic rules: none, bcbr, milr or logire
    #[arg(long)]
    logic: Option<String>,
    /// The number of passes over the training corpus
    #[arg(long, value_name = "N")]
    epochs: Option<u32>,
    /// The random seed for weight initialization, document order and dropout
    #[arg(long)]
    seed: Option<u32>,
    /// Give the refiner the training facts as evidence about entities of the same names. They are
    /// stored in the model, and anyone who has it can recover them
    #[arg(long)]
    known_facts: bool,
    /// Override any other value of the recipe, as in --set model.window=256
    #[arg(long = "set", value_name = "KEY=VALUE")]
    overrides: Vec<String>,
    /// The device to train on: auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    device: String,
    /// Continue from the last checkpoint in MODEL, if it has one, also after an interrupted --overwrite
    #[arg(long, conflicts_with = "overwrite")]
    resume: bool,
    /// Replace the model in MODEL, which stays usable until the new one is complete
    #[arg(long)]
    overwrite: bool,
}

impl TrainArgs {
    /// Loads the recipe, and applies `--set` and then the dedicated flags, which take precedence.
    fn load_recipe(&self) -> anyhow::Result<Recipe> {
        let backbone = self.backbone.as_deref().map(str::to_lowercase);
        let logic_method = self.logic.as_deref().map(str::to_lowercase);
        let backbone_recipe = backbone
            .as_deref()
            .filter(|name| BACKBONES_WITH_RECIPES.contains(name));
        let recipe_name = self
            .recipe
            .as_deref()
            .or(backbone_recipe)
            .unwrap_or("default");

        let flag_overrides = [
            backbone.as_ref().map(|name| format!("backbone={name}")),
            logic_method.map(|name| format!("logic.method={name}")),
            self.epochs.map(|count| format!("training.epochs={count}")),
            self.seed.map(|seed| format!("seed={seed}")),
            self.known_facts
                .then(|| "refinement=rules-and-facts".to_owned()),
        ];
        let mut overrides = self.overrides.clone();
        overrides.extend(flag_overrides.into_iter().flatten());
        let mut recipe = recipe::load(recipe_name, &overrides)?;
        if let Some(encoder) = &self.encoder {
            recipe.encoder.clone_from(encoder);
        }
        Ok(recipe)
    }

    /// Returns whether a `--set` assigns the recipe's `refinement` key.
    fn has_refinement_override(&self) -> bool {
        self.overrides.iter().any(|assignment| {
            let assignment = assignment.trim_start().to_lowercase();
            assignment.starts_with("refinement")
        })
    }

    /// Adds the path of the corpus that caused `error`, if one did. The library receives documents
    /// and does not know their files.
    fn add_corpus_context(&self, error: TrainError) -> anyhow::Error {
        let corpus_path = match error {
            TrainError::TrainingCorpus(_) | TrainError::Diverged { .. } | TrainError::Miner(_) => {
                &self.train
            }
            TrainError::DevCorpus(_)
            | TrainError::DevDocument(_)
            | TrainError::NoCommonRelation { .. } => &self.dev,
            _ => return error.into(),
        };
        anyhow::Error::from(error).context(corpus_path.display().to_string())
    }
}

/// Trains a model into the output directory, and prints the dev scores of its best epoch.
pub fn run_train(args: TrainArgs) -> anyhow::Result<()> {
    let recipe = args.load_recipe()?;
    if args.resume && recipe.refinement == Refinement::Rules && !args.has_refinement_override() {
        check_no_known_facts_are_dropped(&args.output)?;
    }
    report_recipe_notes(&recipe)?;
    let device = open_device(&args.device)?;
    let train_documents = read_corpus(&args.train)?;
    let dev_documents = read_corpus(&args.dev)?;
    let existing = if args.resume {
        Existing::Resume
    } else if args.overwrite {
        Existing::Overwrite
    } else {
        Existing::Refuse
    };

    let mut progress = ProgressReporter::default();
    let observer = &mut |event: Event| {
        progress.report_event(event);
        if let Event::RefinerFitted(report) = event {
            warn_of_stored_facts(report, &args.output.join("refiner.json"), &args.train);
        }
    };
    let corpora = [&train_documents[..], &dev_documents];
    let history = Training::open(&args.output, &recipe, corpora, existing, &device, observer)
        .and_then(|training| training.run(observer))
        .map_err(|error| args.add_corpus_context(error))?;
    // Dropping the reporter clears its bar before the summary is printed.
    drop(progress);
    Ok(print_summary(&history, &recipe, &args.output)?)
}

/// Reports the settings of `recipe` that are ignored, and source models that are unfinished.
fn report_recipe_notes(recipe: &Recipe) -> anyhow::Result<()> {
    if let Some(initial_model) = &recipe.initial_model {
        print_status!(
            "note: the encoder and the [model] settings are those of {}",
            initial_model.display()
        );
    }
    for model_directory in recipe.initial_model.iter().chain(&recipe.evidence.teacher) {
        let history = History::read(model_directory)?;
        let unfinished_run = history.as_ref().and_then(History::get_unfinished_run);
        warn_of_unfinished_run(model_directory, unfinished_run);
    }
    if recipe.logic.rules_file.is_some() && recipe.logic.method == LogicMethod::None {
        print_status!("warning: logic.rules is not used, because logic.method is \"none\"");
    }
    Ok(())
}

/// Fails if `model_directory` has a finished model with known facts. Resuming it without
/// `--known-facts` would silently replace its refiner.
fn check_no_known_facts_are_dropped(model_directory: &Path) -> anyhow::Result<()> {
    // `Training::open` reports a history that cannot be read.
    let Ok(Some(history)) = History::read(model_directory) else {
        return Ok(());
    };
    ensure!(
        history.recipe.refinement != Refinement::RulesAndFacts
            || history.get_unfinished_run().is_some(),
        "{} was trained with known facts; add --known-facts to keep its refiner, or \
         --set refinement=rules to fit one that stores no training fact",
        model_directory.display()
    );
    Ok(())
}

/// Prints the number and the dev scores of the best epoch in `history`.
fn print_summary(history: &History, recipe: &Recipe, model_directory: &Path) -> io::Result<()> {
    let Some(best_epoch) = history.find_best_epoch() else {
        return Ok(());
    };
    let epochs_without_rule_loss = recipe.count_epochs_without_rule_loss();
    if best_epoch.number <= epochs_without_rule_loss
        && epochs_without_rule_loss < recipe.training.epochs
    {
        print_status!("note: the best epoch came before the rule loss began");
    }
    writeln!(
        io::stdout(),
        "{} has epoch {} of {}. On dev, the network alone:\n{}",
        model_directory.display(),
        best_epoch.number,
        history.epochs.len(),
        best_epoch.dev_scores
    )
}
