//! The supported model architectures.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize, de::IntoDeserializer};

/// The architecture of a backbone, which selects its relation head.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Architecture {
    /// The bidirectional LSTM baseline of the DocRED paper (Yao et al., 2019).
    Bilstm,
    /// GAIN (Zeng et al., 2020).
    Gain,
    /// ATLOP (Zhou et al., 2021).
    #[default]
    Atlop,
    /// DREEAM (Ma et al., 2023).
    Dreeam,
    /// A vector for each entity pair, updated by layers that compose relations.
    PairGrid,
}

impl Architecture {
    /// All architectures, from the oldest to the newest.
    pub const ALL: [Self; 5] = [
        Self::Bilstm,
        Self::Gain,
        Self::Atlop,
        Self::Dreeam,
        Self::PairGrid,
    ];

    /// Returns whether a marker token is inserted before and after each mention.
    pub fn uses_mention_markers(self) -> bool {
        matches!(self, Self::Atlop | Self::Dreeam)
    }
}

impl FromStr for Architecture {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(name.to_lowercase().into_deserializer())
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Bilstm => "BiLSTM",
            Self::Gain => "GAIN",
            Self::Atlop => "ATLOP",
            Self::Dreeam => "DREEAM",
            Self::PairGrid => "pair-grid",
        })
    }
}
