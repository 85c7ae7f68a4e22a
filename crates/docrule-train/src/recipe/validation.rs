//! Range checks for the values of a recipe.

use std::ops::RangeInclusive;

use docrule_backbone::Architecture;

use super::schema::{LogicMethod, Recipe};
use crate::error::Error;

impl Recipe {
    /// Checks that every value is in range.
    ///
    /// # Errors
    /// Fails with the key of the first value that is out of range.
    pub fn validate(&self) -> Result<(), Error> {
        self.validate_dimensions()?;
        self.validate_training()?;
        self.validate_logic()?;
        self.validate_evidence()?;
        require_probability("mentions.depth", self.mentions.layer_fraction)?;
        require_count("mentions.epochs", self.mentions.epochs)
    }

    fn validate_dimensions(&self) -> Result<(), Error> {
        let require_within = |key, value: Option<usize>, range: RangeInclusive<usize>, expected| {
            require(
                key,
                value.is_none_or(|value| range.contains(&value)),
                expected,
            )
        };
        let Self { model, scratch, .. } = self;
        require_within(
            "model.window",
            Some(model.window_size),
            8..=100_000,
            "from 8 to 100,000",
        )?;
        require_within(
            "scratch.width",
            Some(scratch.hidden_size),
            1..=2048,
            "from 1 to 2,048",
        )?;
        require_within(
            "scratch.layers",
            Some(scratch.layer_count),
            1..=48,
            "from 1 to 48",
        )?;
        require_within(
            "model.side_width",
            model.bilinear_input_size,
            1..=4096,
            "from 1 to 4,096",
        )?;
        require_within(
            "model.grid_width",
            model.grid_hidden_size,
            1..=1024,
            "from 1 to 1,024",
        )?;
        require_within(
            "model.grid_layers",
            model.grid_layer_count,
            0..=48,
            "from 0 to 48",
        )
    }

    fn validate_training(&self) -> Result<(), Error> {
        let training = &self.training;
        require_count("training.epochs", training.epochs)?;
        require_count("training.batch", training.batch_size)?;
        require_non_negative("training.encoder_rate", training.encoder_learning_rate)?;
        require_positive("training.head_rate", training.head_learning_rate)?;
        require_fraction("training.warmup", training.warmup_fraction)?;
        require_positive("training.clip", training.max_gradient_norm)?;
        require_non_negative("training.decay", training.weight_decay)?;
        require_fraction("training.dropout", training.dropout.into())?;
        require_fraction("training.head_dropout", training.head_dropout.into())?;
        let alpha = training.atgl_alpha;
        require(
            "training.alpha",
            alpha > 1.0 && alpha.is_finite(),
            "above 1",
        )
    }

    fn validate_logic(&self) -> Result<(), Error> {
        let logic = &self.logic;
        require_non_negative("logic.weight", logic.weight)?;
        require_fraction("logic.start", logic.start_fraction)?;
        require_fraction("logic.warmup", logic.warmup_fraction)?;
        require_non_negative("logic.milr.weight", logic.milr.weight)?;
        require_probability("logic.milr.min_confidence", logic.milr.min_confidence)?;
        let has_finite_margins = logic.milr.margins.iter().all(|margin| margin.is_finite());
        require("logic.milr.margins", has_finite_margins, "two numbers")?;
        require(
            "logic.rules",
            logic.rules_file.is_none() || logic.method != LogicMethod::Logire,
            "left out, as LogiRE learns its own",
        )?;
        logic
            .logire
            .validate()
            .map_err(Error::InvalidLogireSettings)
    }

    fn validate_evidence(&self) -> Result<(), Error> {
        let evidence = &self.evidence;
        require_non_negative("evidence.weight", evidence.weight)?;
        require_non_negative("evidence.teacher_weight", evidence.teacher_weight)?;
        require(
            "evidence.teacher",
            evidence.teacher.is_none() || self.backbone == Architecture::Dreeam,
            "left out, unless the backbone is dreeam",
        )
    }
}

fn require(key: &'static str, is_valid: bool, expected: &'static str) -> Result<(), Error> {
    if is_valid {
        Ok(())
    } else {
        Err(Error::InvalidSetting { key, expected })
    }
}

fn require_positive(key: &'static str, value: f64) -> Result<(), Error> {
    require(key, value > 0.0 && value.is_finite(), "a number above 0")
}

fn require_non_negative(key: &'static str, value: f64) -> Result<(), Error> {
    require(key, value >= 0.0 && value.is_finite(), "0 or more")
}

fn require_fraction(key: &'static str, value: f64) -> Result<(), Error> {
    require(key, (0.0..1.0).contains(&value), "at least 0 and below 1")
}

fn require_probability(key: &'static str, value: f64) -> Result<(), Error> {
    require(key, (0.0..=1.0).contains(&value), "from 0 to 1")
}

fn require_count(key: &'static str, value: usize) -> Result<(), Error> {
    require(key, (1..=1_000_000).contains(&value), "from 1 to 1,000,000")
}
