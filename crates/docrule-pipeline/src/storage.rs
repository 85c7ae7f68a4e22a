//! Reads the components of a model directory, and verifies them against its manifest.

use std::{fs, path::Path};

use candle_core::Device;
use docrule_backbone::{Backbone, BackboneConfig, TensorMap, Tokenizer, parse_tensors};
use docrule_decode::milr::Program;
use docrule_logire::Logire;
use docrule_refine::Refiner;
use docrule_text::{DetectorConfig, MentionDetector};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    checksum::{compute_checksum, compute_file_checksum},
    component::{Component, ComponentKind},
    directory::{
        CONFIG_FILE, DETECTOR_CONFIG_FILE, DETECTOR_WEIGHTS_FILE, MANIFEST_FILE, TOKENIZER_FILE,
        WEIGHTS_FILE, read_versioned_json, resolve_model_directory, write_versioned_json,
    },
    download::compute_blob_id,
    error::Error,
    manifest::Manifest,
    options::LoadOptions,
};

/// The content of [`CONFIG_FILE`].
#[derive(Serialize, Deserialize)]
struct StoredConfig {
    #[serde(flatten)]
    config: BackboneConfig,
    /// The Git blob id of the tokenizer. With another tokenizer the weights would give wrong results
    /// without an error, and not every directory has checksums in a manifest.
    #[serde(rename = "tokenizer")]
    tokenizer_blob_id: Option<String>,
}

/// Writes the tokenizer of `backbone` into `directory`, and then its configuration, which marks the
/// directory as a model.
///
/// # Errors
/// Fails if a file cannot be written.
pub fn write_backbone_config(directory: &Path, backbone: &Backbone) -> Result<(), Error> {
    let tokenizer_json = backbone.tokenizer().to_json()?;
    docrule_data::write_atomically(&directory.join(TOKENIZER_FILE), |file| {
        file.write_all(tokenizer_json.as_bytes())
    })?;
    let stored = StoredConfig {
        config: backbone.config().clone(),
        tokenizer_blob_id: Some(compute_blob_id(tokenizer_json.as_bytes())),
    };
    write_versioned_json(&directory.join(CONFIG_FILE), &stored)
}

/// Loads only the backbone of the model in `directory` onto `device`.
///
/// # Errors
/// Fails if `directory` holds no model, or if a file of the backbone is missing or corrupt.
pub fn load_backbone(directory: &Path, device: &Device) -> Result<Backbone, Error> {
    let directory = &resolve_model_directory(directory)?;
    let manifest = &Manifest::read(directory)?;
    ModelReader {
        directory,
        manifest,
    }
    .read_backbone(device)
}

/// Builds the backbone that `directory` configures, with `weights` instead of the stored ones, such as
/// those of a checkpoint.
///
/// # Errors
/// Fails if the configuration or the tokenizer is missing or corrupt, or if `weights` do not match them.
pub fn load_backbone_with_weights(
    directory: &Path,
    weights: TensorMap,
    device: &Device,
) -> Result<Backbone, Error> {
    build_backbone(directory, || Ok(weights), device)
}

fn build_backbone(
    directory: &Path,
    read_weights: impl FnOnce() -> Result<TensorMap, Error> + Send,
    device: &Device,
) -> Result<Backbone, Error> {
    let stored: StoredConfig = read_versioned_json(&directory.join(CONFIG_FILE))?;
    let tokenizer_path = directory.join(TOKENIZER_FILE);
    let (tokenizer, weights) = rayon::join(
        || read_tokenizer(&tokenizer_path, stored.tokenizer_blob_id.as_deref()),
        read_weights,
    );
    Backbone::load(stored.config, tokenizer?, weights?, device)
        .map_err(|cause| Error::file(directory, cause))
}

fn read_tokenizer(path: &Path, expected_blob_id: Option<&str>) -> Result<Tokenizer, Error> {
    let json = docrule_data::read_text(path)?;
    if expected_blob_id.is_some_and(|expected| expected != compute_blob_id(json.trim().as_bytes()))
    {
        let cause = "is corrupt, or from another model: the weights are for another vocabulary";
        return Err(Error::file(path, cause));
    }
    Tokenizer::from_json(&json).map_err(|cause| Error::file(path, cause))
}

/// Reads the files of one model. Where a file both fails to parse and fails its checksum, the parse
/// error is returned, since it is the more specific one.
#[derive(Clone, Copy)]
pub(crate) struct ModelReader<'a> {
    /// A directory from [`resolve_model_directory`].
    pub directory: &'a Path,
    pub manifest: &'a Manifest,
}

/// A component as it is read in parallel with the backbone.
enum StoredComponent {
    Complete(Component),
    /// A mention detector, whose layers can be built only once the backbone is known.
    DetectorFiles {
        config: Box<DetectorConfig>,
        weights: TensorMap,
    },
}

impl ModelReader<'_> {
    /// Reads the backbone and the components that `options` select, in parallel.
    pub fn read_model(
        self,
        device: &Device,
        options: &LoadOptions,
    ) -> Result<(Backbone, Vec<Component>), Error> {
        let kinds = ComponentKind::ALL.into_iter();
        let kinds = Vec::from_iter(kinds.filter(|&kind| self.is_selected(kind, options)));
        let (backbone, stored_components) = rayon::join(
            || self.read_backbone(device),
            || {
                kinds
                    .par_iter()
                    .map(|&kind| self.read_component(kind))
                    .collect::<Vec<_>>()
            },
        );
        let backbone = backbone?;
        let components = stored_components
            .into_iter()
            .map(|stored| self.attach_to_backbone(stored?, &backbone))
            .collect::<Result<_, _>>()?;
        Ok((backbone, components))
    }

    /// Returns whether to read the optional component `kind`.
    ///
    /// No other component depends on the refiner or on the mention detector, so a user may delete their
    /// files. A user may also supply a refiner that the manifest does not list.
    fn is_selected(self, kind: ComponentKind, options: &LoadOptions) -> bool {
        let is_listed = self.manifest.contains(kind);
        let is_stored = kind.is_stored_in(self.directory);
        match kind {
            ComponentKind::Backbone => false,
            ComponentKind::MentionDetector => {
                options.load_mention_detector && is_listed && is_stored
            }
            ComponentKind::Fusion | ComponentKind::Logire | ComponentKind::Milr => is_listed,
            ComponentKind::Refiner => options.load_refiner && is_stored,
        }
    }

    fn read_backbone(self, device: &Device) -> Result<Backbone, Error> {
        let read_weights = || {
            if !self.directory.join(WEIGHTS_FILE).exists() {
                let cause = "has no weights, as no epoch has been saved; resume its training";
                return Err(Error::file(self.directory, cause));
            }
            self.read_tensors(WEIGHTS_FILE)
        };
        let (backbone, verification) = rayon::join(
            || build_backbone(self.directory, read_weights, device),
            || {
                [CONFIG_FILE, TOKENIZER_FILE]
                    .into_iter()
                    .try_for_each(|name| self.verify_file(name))
            },
        );
        let backbone = backbone?;
        verification.map(|()| backbone)
    }

    fn read_component(self, kind: ComponentKind) -> Result<StoredComponent, Error> {
        let file_name = kind.marker_file_name();
        let path = &self.directory.join(file_name);
        if !path.exists() {
            let cause = format!("is missing, although {MANIFEST_FILE} lists it");
            return Err(Error::file(path, cause));
        }
        let (stored, verification) = rayon::join(
            || self.parse_component(kind, path),
            || self.verify_file(file_name),
        );
        let stored = stored?;
        match verification {
            Err(Error::ChecksumMismatch { .. }) if kind == ComponentKind::Refiner => {
                tracing::info!(
                    ?path,
                    "using a refiner other than the one that training fitted"
                );
            }
            verification => verification?,
        }
        Ok(stored)
    }

    fn parse_component(self, kind: ComponentKind, path: &Path) -> Result<StoredComponent, Error> {
        let component = match kind {
            ComponentKind::Backbone => unreachable!("the backbone is not an optional component"),
            ComponentKind::MentionDetector => {
                return Ok(StoredComponent::DetectorFiles {
                    config: read_versioned_json(path)?,
                    weights: self.read_tensors(DETECTOR_WEIGHTS_FILE)?,
                });
            }
            ComponentKind::Fusion => Component::Fusion(read_versioned_json(path)?),
            ComponentKind::Logire => Component::Logire(Logire::read(path)?.into()),
            ComponentKind::Milr => Component::Milr(Program::read(path)?.into()),
            ComponentKind::Refiner => Component::Refiner(Refiner::read(path)?.into()),
        };
        Ok(StoredComponent::Complete(component))
    }

    /// Completes a component, and checks that it is compatible with `backbone`.
    fn attach_to_backbone(
        self,
        stored: StoredComponent,
        backbone: &Backbone,
    ) -> Result<Component, Error> {
        let component = match stored {
            StoredComponent::Complete(component) => component,
            StoredComponent::DetectorFiles { config, weights } => {
                let detector =
                    MentionDetector::load(*config, weights, backbone).map_err(|cause| {
                        Error::file(&self.directory.join(DETECTOR_CONFIG_FILE), cause)
                    })?;
                Component::MentionDetector(detector.into())
            }
        };
        let relations = match &component {
            Component::Logire(logire) => logire.relations(),
            Component::Milr(program) => program.relations(),
            _ => return Ok(component),
        };
        if *relations != backbone.config().relations {
            let path = self.directory.join(component.kind().marker_file_name());
            return Err(Error::file(&path, "is for a model with other relations"));
        }
        Ok(component)
    }

    /// Reads a safetensors file once, and parses and hashes its bytes in parallel.
    fn read_tensors(self, file_name: &str) -> Result<TensorMap, Error> {
        let path = self.directory.join(file_name);
        let bytes = fs::read(&path).map_err(|cause| Error::file(&path, cause))?;
        let (tensors, verification) = rayon::join(
            || parse_tensors(&bytes, &path),
            || self.verify_checksum(file_name, || Ok(compute_checksum(&bytes))),
        );
        let tensors = tensors?;
        verification.map(|()| tensors)
    }

    fn verify_file(self, file_name: &str) -> Result<(), Error> {
        self.verify_checksum(file_name, || {
            compute_file_checksum(&self.directory.join(file_name))
        })
    }

    /// Calls `compute_actual` only if the manifest has a checksum for `file_name`.
    fn verify_checksum(
        self,
        file_name: &str,
        compute_actual: impl FnOnce() -> Result<String, Error>,
    ) -> Result<(), Error> {
        if let Some(expected) = self.manifest.get_checksum(file_name)
            && compute_actual()? != expected
        {
            return Err(Error::ChecksumMismatch {
                path: self.directory.join(file_name),
            });
        }
        Ok(())
    }
}
