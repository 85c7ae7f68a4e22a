//! Model loading for the commands that run inference.

use std::path::Path;

use docrule::{LoadOptions, Pipeline, open_device};
use docrule_cli::progress::warn_of_unfinished_run;

/// Loads the model in `model_directory` onto the device `device_name`, and warns if its training
/// run is unfinished.
///
/// # Errors
///
/// Fails if the device is unavailable or the directory does not contain a valid model.
pub fn load_pipeline(
    model_directory: &Path,
    device_name: &str,
    options: &LoadOptions,
) -> anyhow::Result<Pipeline> {
    let device = open_device(device_name)?;
    let pipeline = Pipeline::load_with_options(model_directory, &device, options)?;
    warn_of_unfinished_run(model_directory, pipeline.get_unfinished_run());
    Ok(pipeline)
}
