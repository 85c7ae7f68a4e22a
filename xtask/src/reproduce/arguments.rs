//! The command line of `cargo xtask reproduce`.

use std::{num::NonZeroUsize, path::PathBuf};

use anyhow::ensure;
use docrule::Architecture;

use crate::{
    dataset::{card::DATASET_IDS, source::DatasetSource},
    framework::Framework,
};

/// Train backbones with and without rules, and the best recipe, and score them beside the paper
///
/// By default it trains ATLOP with and without BCBR. It can be stopped at any time. The same
/// command then resumes, and any other reuses the runs that it shares.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  cargo xtask reproduce dwie --preset smoke\n  cargo xtask reproduce dwie --full --seeds 1,2,3"
)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub struct Args {
    #[command(subcommand)]
    pub slot_filling: Option<crate::kbp::Command>,
    #[arg(value_name = "DATASET", value_parser = DATASET_IDS, required = true)]
    pub dataset_id: Option<String>,
    /// smoke, cpu or paper [default: paper on a GPU, otherwise cpu]
    #[arg(long)]
    pub preset: Option<String>,
    /// Each of the paper's backbones with every framework, and the ablation on DREEAM
    #[arg(long, conflicts_with_all = ["backbones", "frameworks"])]
    pub full: bool,
    /// Some of bilstm, gain, atlop, dreeam and pair-grid
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "atlop",
        value_name = "NAME,..."
    )]
    backbones: Vec<Architecture>,
    #[arg(
        long,
        value_delimiter = ',',
        ignore_case = true,
        default_value = "none,bcbr",
        value_name = "NAME,..."
    )]
    frameworks: Vec<Framework>,
    /// The seeds to average over, instead of the preset's
    #[arg(long, value_delimiter = ',', value_name = "N,...")]
    pub seeds: Vec<u32>,
    /// Run only one part of the experiment
    #[arg(long)]
    pub only: Option<ExperimentPart>,
    /// BCBR's values of λ to select from on dev, instead of the preset's
    #[arg(long = "weights", value_delimiter = ',', value_name = "λ,...")]
    pub loss_weights: Vec<f64>,
    /// Override a value of all recipes, as in --set training.epochs=3
    #[arg(long = "set", value_name = "KEY=VALUE")]
    pub overrides: Vec<String>,
    /// Do not score the test split, for tuning
    #[arg(long)]
    pub no_test: bool,
    /// The directory for models and results [default: runs/ in the repository]
    #[arg(long = "runs", env = "DOCRULE_RUNS", value_name = "DIR")]
    pub runs_directory: Option<PathBuf>,
    /// auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    pub device: String,
    /// How many runs train at once. A small model leaves most of a large GPU idle
    #[arg(long = "jobs", default_value = "1", value_name = "N")]
    pub job_count: NonZeroUsize,
    #[command(flatten)]
    pub source: DatasetSource,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum ExperimentPart {
    /// The paper's systems
    Paper,
    /// The best recipe
    Best,
}

impl Args {
    /// Rejects `--set` for the recipe keys that the experiment varies itself.
    pub fn validate_overrides(&self) -> anyhow::Result<()> {
        for (reserved_key, option) in [
            ("logic.weight", "--weights"),
            ("logic.method", "--frameworks"),
            ("backbone", "--backbones"),
            ("seed", "--seeds"),
        ] {
            let mut keys = self
                .overrides
                .iter()
                .filter_map(|text| text.split('=').next());
            ensure!(
                !keys.any(|key| key.trim() == reserved_key),
                "the experiment sets {reserved_key} itself; use {option}"
            );
        }
        Ok(())
    }

    /// Lists the frameworks to run on `backbone`, in the tables' order. It is empty for an unselected backbone.
    pub fn list_frameworks(&self, backbone: Architecture) -> Vec<Framework> {
        let mut frameworks = match backbone {
            _ if self.only == Some(ExperimentPart::Best) => Vec::new(),
            Architecture::PairGrid if self.full => Vec::new(),
            Architecture::Dreeam if self.full => [Framework::MAIN, Framework::ABLATION].concat(),
            _ if self.full => Framework::MAIN.into(),
            _ if self.backbones.contains(&backbone) => self.frameworks.clone(),
            _ => Vec::new(),
        };
        frameworks.sort();
        frameworks.dedup();
        frameworks
    }

    /// Builds the report's file name without its extension.
    ///
    /// Non-default options add a digest, so that their report does not replace the default one.
    pub fn build_report_stem(&self) -> String {
        let Self {
            backbones,
            frameworks,
            seeds,
            loss_weights,
            only,
            overrides,
            no_test,
            ..
        } = self;
        let stem = if self.full { "results-full" } else { "results" };
        let has_default_options = *backbones == [Architecture::Atlop]
            && *frameworks == [Framework::None, Framework::Bcbr]
            && seeds.is_empty()
            && loss_weights.is_empty()
            && only.is_none()
            && overrides.is_empty()
            && !no_test;
        if has_default_options {
            return stem.into();
        }
        let options = format!(
            "{backbones:?} {frameworks:?} {seeds:?} {loss_weights:?} {only:?} {overrides:?} {no_test}"
        );
        let digest = docrule::compute_blob_id(options.as_bytes());
        format!("{stem}-{}", &digest[..8])
    }
}
