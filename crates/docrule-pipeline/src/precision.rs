//! The numeric precision of matrix multiplications.

use std::str::FromStr;

use candle_core::Device;
use docrule_kernels::Engine;
use serde::{Deserialize, Serialize, de::IntoDeserializer};

/// The numeric precision of matrix multiplications.
///
/// Both integer precisions need a CPU with AVX2. They mean `f32` on any other CPU, and bf16 on a GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// Single-precision floats throughout.
    F32,
    /// 16-bit integers.
    Int16,
    /// 8-bit integers in the encoder's linear layers, and 16-bit integers elsewhere.
    #[default]
    Int8,
}

impl Precision {
    /// Returns the engine that implements this precision on `device`.
    pub fn select_engine(self, device: &Device) -> Engine {
        let engine = match self {
            Self::F32 => Engine::F32,
            Self::Int16 => Engine::Int16,
            Self::Int8 => Engine::Int8,
        };
        engine.for_device(device)
    }
}

impl FromStr for Precision {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(name.to_lowercase().into_deserializer())
    }
}
