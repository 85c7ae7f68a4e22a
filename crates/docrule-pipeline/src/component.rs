//! The components of a pipeline, and the files that store each.

use std::path::Path;

use docrule_decode::milr::Program;
use docrule_logire::Logire;
use docrule_refine::Refiner;
use docrule_text::MentionDetector;
use serde::{Deserialize, Serialize};

use crate::directory::{
    CONFIG_FILE, DETECTOR_CONFIG_FILE, DETECTOR_WEIGHTS_FILE, FUSION_FILE, LOGIRE_FILE, MILR_FILE,
    REFINER_FILE, TOKENIZER_FILE, WEIGHTS_FILE,
};

/// An optional stage of a pipeline. Each is fitted to one backbone's weights.
pub enum Component {
    /// Finds the mentions and entities of a raw text.
    MentionDetector(Box<MentionDetector>),
    /// Scores each fact again on its evidence sentences alone, and combines the two scores.
    Fusion(Fusion),
    /// Adjusts the margins by learned rules.
    Logire(Box<Logire>),
    /// Selects the facts by an integer linear program, instead of by top-k decoding.
    Milr(Box<Program>),
    /// Adds and removes facts, and calibrates their probabilities.
    Refiner(Box<Refiner>),
}

/// The parameter of DREEAM's inference-stage fusion.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fusion {
    /// The threshold on the sum of a fact's two scores. `None` disables fusion, which then did not
    /// improve the dev F1.
    pub threshold: Option<f32>,
}

/// The kind of a model's component. From `Fusion` on, each consumes the output of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ComponentKind {
    /// The tokenizer, the encoder and the relation head, which every model has.
    Backbone,
    /// See [`Component::MentionDetector`].
    MentionDetector,
    /// See [`Component::Fusion`].
    Fusion,
    /// See [`Component::Logire`].
    Logire,
    /// See [`Component::Milr`].
    Milr,
    /// See [`Component::Refiner`].
    Refiner,
}

impl Component {
    /// Returns the kind of this component.
    pub fn kind(&self) -> ComponentKind {
        match self {
            Self::MentionDetector(_) => ComponentKind::MentionDetector,
            Self::Fusion(_) => ComponentKind::Fusion,
            Self::Logire(_) => ComponentKind::Logire,
            Self::Milr(_) => ComponentKind::Milr,
            Self::Refiner(_) => ComponentKind::Refiner,
        }
    }
}

impl ComponentKind {
    /// All kinds, in ascending order.
    pub const ALL: [Self; 6] = [
        Self::Backbone,
        Self::MentionDetector,
        Self::Fusion,
        Self::Logire,
        Self::Milr,
        Self::Refiner,
    ];

    /// Returns the names of the component's files in a model directory, with its
    /// [marker file](Self::marker_file_name) first.
    pub fn file_names(self) -> &'static [&'static str] {
        match self {
            Self::Backbone => &[CONFIG_FILE, TOKENIZER_FILE, WEIGHTS_FILE],
            Self::MentionDetector => &[DETECTOR_CONFIG_FILE, DETECTOR_WEIGHTS_FILE],
            Self::Fusion => &[FUSION_FILE],
            Self::Logire => &[LOGIRE_FILE],
            Self::Milr => &[MILR_FILE],
            Self::Refiner => &[REFINER_FILE],
        }
    }

    /// Returns the name of the file whose presence marks the component as stored. Of an optional
    /// component's files, it is written last and removed first.
    pub fn marker_file_name(self) -> &'static str {
        self.file_names()[0]
    }

    /// Returns whether `directory` has the marker file of a component of this kind.
    pub fn is_stored_in(self, directory: &Path) -> bool {
        directory.join(self.marker_file_name()).exists()
    }
}
