//! The state of one forward pass.

use docrule_kernels::{Dropout, Engine};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// The engine, the gradient mode and the dropout state of one forward pass.
pub struct ForwardContext {
    pub(crate) engine: Engine,
    /// Whether the pass records a computation graph for backpropagation.
    pub(crate) tracks_gradients: bool,
    encoder_dropout_rate: f32,
    head_dropout_rate: f32,
    /// Generates the seed of each dropout mask.
    mask_rng: ChaCha8Rng,
}

impl ForwardContext {
    /// Creates a context without dropout that records no computation graph.
    pub fn for_inference(engine: Engine) -> Self {
        Self {
            tracks_gradients: false,
            ..Self::for_training(engine, 0.0, 0)
        }
    }

    /// Creates a context that records a computation graph. `dropout_rate` applies inside a
    /// transformer encoder, and `seed` determines all dropout masks.
    pub fn for_training(engine: Engine, dropout_rate: f32, seed: u64) -> Self {
        Self {
            engine,
            tracks_gradients: true,
            encoder_dropout_rate: dropout_rate,
            head_dropout_rate: 0.0,
            mask_rng: ChaCha8Rng::seed_from_u64(seed),
        }
    }

    /// Sets the dropout rate outside a transformer encoder. ATLOP and DREEAM have no such dropout.
    pub fn with_head_dropout(self, head_dropout_rate: f32) -> Self {
        Self {
            head_dropout_rate,
            ..self
        }
    }

    /// Returns a context that will produce the same dropout masks, but records no graph.
    pub(crate) fn detach(&self) -> Self {
        Self {
            tracks_gradients: false,
            mask_rng: self.mask_rng.clone(),
            ..*self
        }
    }

    /// Returns the engine for layers outside a transformer encoder, which use at least 16 bits.
    pub(crate) fn head_engine(&self) -> Engine {
        self.engine.with_min_16_bits()
    }

    /// Draws the next dropout mask, at the rate for layers outside a transformer encoder.
    pub(crate) fn next_head_dropout(&mut self) -> Dropout {
        self.next_dropout(self.head_dropout_rate)
    }

    /// Draws the next dropout mask, at the rate for a transformer encoder.
    pub(crate) fn next_encoder_dropout(&mut self) -> Dropout {
        self.next_dropout(self.encoder_dropout_rate)
    }

    fn next_dropout(&mut self, rate: f32) -> Dropout {
        Dropout {
            rate,
            seed: self.mask_rng.next_u64(),
        }
    }
}
