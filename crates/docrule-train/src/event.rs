//! Progress events of a training run.

use docrule_eval::EndToEndScores;
use docrule_pipeline::DownloadProgress;
use docrule_refine::CrossValidationReport;

use crate::{error::Error, history::Epoch};

/// A callback that receives each [`Event`]. `&mut |_| {}` ignores them.
pub type Observer<'a> = &'a mut dyn FnMut(Event);

/// A progress event of a training run.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// A part of one of the encoder's files has been downloaded.
    Download(DownloadProgress<'a>),
    /// The epoch loop starts or resumes.
    TrainingStarted {
        /// The number of steps that earlier runs took.
        finished_step_count: usize,
        /// The number of steps after which the loop will stop.
        total_step_count: usize,
        /// The number of rules in the rule loss, if the recipe has one.
        rule_count: Option<usize>,
        /// For DREEAM only, whether its evidence loss is active.
        has_evidence_loss: Option<bool>,
    },
    /// One or more steps have finished.
    StepsFinished {
        /// The number of steps since the first epoch began.
        finished_step_count: usize,
        /// The number of the current epoch, from 1.
        epoch_number: usize,
        /// The mean classification loss of the current epoch so far.
        mean_loss: f64,
    },
    /// An epoch has finished, and has been scored on the dev corpus.
    EpochFinished {
        /// The losses and scores of the epoch.
        epoch: &'a Epoch,
        /// Whether its dev F1 is the best so far.
        is_best: bool,
    },
    /// The fitting of fusion, MILR or LogiRE starts. The value is the component's file name.
    FittingStarted(&'a str),
    /// The threshold of DREEAM's fusion has been fitted.
    FusionFitted {
        /// The dev F1 with fusion.
        f1: f64,
        /// Whether that exceeds the backbone's own F1. Otherwise the model does not apply fusion.
        is_enabled: bool,
    },
    /// The refiner has been fitted on the dev corpus and saved.
    RefinerFitted(&'a CrossValidationReport),
    /// No refiner could be fitted, for this reason. The model is complete without one.
    RefinerSkipped(&'a Error),
    /// The mention detector is being trained.
    MentionDetectorProgress {
        /// The number of steps so far, which is 0 in the first event.
        finished_step_count: usize,
        /// The number of steps in all.
        total_step_count: usize,
    },
    /// The mention detector has been saved and scored on the dev corpus. Only the scores of mentions
    /// and entities are meaningful, since no facts were predicted.
    MentionDetectorFitted(&'a EndToEndScores),
}
