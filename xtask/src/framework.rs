//! The logic frameworks that the experiment compares.

use std::fmt;

use docrule::{Recipe, miner::Learner, train::LogicMethod};
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Framework {
    /// The backbone alone
    None,
    Logire,
    Milr,
    Bcbr,
    /// BCBR's beta rules, with the forward constraint alone
    Br,
    /// BCBR's two constraints, with rules chosen by their confidence
    Bc,
}

impl Framework {
    /// The frameworks of the main tables.
    pub const MAIN: [Self; 4] = [Self::None, Self::Logire, Self::Milr, Self::Bcbr];

    /// The frameworks of the ablation, in the paper's order.
    pub const ABLATION: [Self; 4] = [Self::Bcbr, Self::Bc, Self::Br, Self::None];

    /// Returns whether the framework has BCBR's loss weight λ, which is selected on dev.
    pub fn has_weight(self) -> bool {
        matches!(self, Self::Bcbr | Self::Br | Self::Bc)
    }

    /// Returns `recipe` with its logic settings changed to this framework.
    pub fn configure_recipe(self, recipe: &Recipe) -> Recipe {
        let mut recipe = recipe.clone();
        let logic = &mut recipe.logic;
        logic.method = match self {
            Self::None => LogicMethod::None,
            Self::Logire => LogicMethod::Logire,
            Self::Milr => LogicMethod::Milr,
            Self::Bcbr | Self::Br | Self::Bc => LogicMethod::Bcbr,
        };
        match self {
            Self::None | Self::Logire => logic.rules_file = None,
            Self::Br => logic.miner.reverse = Some(false),
            Self::Bc => {
                logic.miner.learner = Learner::Confidence;
                logic.miner.reverse = Some(true);
            }
            Self::Milr | Self::Bcbr => {}
        }
        recipe
    }
}

/// Writes the suffix that follows a backbone's name in the tables.
impl fmt::Display for Framework {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::None => "",
            Self::Logire => " + LogiRE",
            Self::Milr => " + MILR",
            Self::Bcbr => " + BCBR",
            Self::Br => " + BR",
            Self::Bc => " + BC",
        })
    }
}
