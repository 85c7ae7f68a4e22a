//! Command-line hints for the errors of training and inference, whose own messages name no flag.
//!
//! The hints for flags such as `--columns`, which other programs in the workspace do not have, are
//! in the modules of their commands.

use std::error::Error;

use docrule::{DeviceError, PipelineError, TrainError};
use docrule_backbone::Error as BackboneError;
use docrule_text::Error as TextError;

const CPU_DEVICE_HINT: &str = "; --device cpu runs without it";

/// Returns the text to append to the message of `error`, including its leading punctuation, or
/// `None` if no flag resolves that error.
pub fn find_hint(error: &(dyn Error + 'static)) -> Option<&'static str> {
    match error.downcast_ref() {
        Some(train_error) => find_training_hint(train_error),
        None => find_pipeline_hint(error.downcast_ref()?),
    }
}

fn find_training_hint(error: &TrainError) -> Option<&'static str> {
    match error {
        TrainError::ModelExists { .. } => {
            Some("; use --resume to continue training it, or --overwrite to replace it")
        }
        TrainError::ResumeConflict { .. } => Some(". To replace it, use --overwrite"),
        TrainError::ReplacementConflict { .. } => Some(". To start again, use --overwrite"),
        TrainError::RuleLossDisabled => Some(" (or --logic bcbr)"),
        TrainError::Backbone(cause) | TrainError::Text(TextError::Backbone(cause)) => {
            find_backbone_hint(cause)
        }
        TrainError::Pipeline(cause) => find_pipeline_hint(cause),
        _ => None,
    }
}

fn find_pipeline_hint(error: &PipelineError) -> Option<&'static str> {
    match error {
        PipelineError::Device { cause, .. } => match cause {
            DeviceError::OutOfMemory | DeviceError::Initialization(_) => Some(CPU_DEVICE_HINT),
            DeviceError::NoCudaSupport => Some(" (`--features cuda`)"),
            _ => None,
        },
        PipelineError::NotADirectory { .. } => {
            Some("; give the directory that `docrule train` wrote")
        }
        PipelineError::Backbone(cause) | PipelineError::Text(TextError::Backbone(cause)) => {
            find_backbone_hint(cause)
        }
        _ => None,
    }
}

fn find_backbone_hint(error: &BackboneError) -> Option<&'static str> {
    matches!(error, BackboneError::GpuOutOfMemory).then_some(CPU_DEVICE_HINT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_memory_error_has_a_hint_inside_every_wrapper() {
        let pipeline_errors = [
            PipelineError::Backbone(BackboneError::GpuOutOfMemory),
            PipelineError::Text(BackboneError::GpuOutOfMemory.into()),
            PipelineError::Device {
                name: "cuda".to_owned(),
                cause: DeviceError::OutOfMemory,
            },
        ];
        for error in pipeline_errors {
            assert_eq!(find_hint(&error), Some(CPU_DEVICE_HINT), "{error}");
            assert_eq!(
                find_hint(&TrainError::Pipeline(error)),
                Some(CPU_DEVICE_HINT)
            );
        }
        for error in [
            TrainError::Backbone(BackboneError::GpuOutOfMemory),
            TrainError::Text(BackboneError::GpuOutOfMemory.into()),
        ] {
            assert_eq!(find_hint(&error), Some(CPU_DEVICE_HINT), "{error}");
        }
    }
}
