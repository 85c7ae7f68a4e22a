//! Loading recipes from built-in names, files and overrides.

use std::fs;

use docrule_train::recipe::{self, BUILT_IN_RECIPES};
use tempfile::TempDir;

/// Writes `text` to `custom.toml` in `directory`, and returns the file's path.
fn write_recipe(directory: &TempDir, text: &str) -> String {
    let path = directory.path().join("custom.toml");
    fs::write(&path, text).unwrap();
    path.display().to_string()
}

#[track_caller]
fn assert_rejected(name_or_file: &str, overrides: &[&str], expected: &str) {
    let message = recipe::load(name_or_file, overrides)
        .unwrap_err()
        .to_string();
    assert!(message.contains(expected), "{message}");
}

#[test]
fn every_built_in_recipe_is_valid_and_survives_serialization() {
    for built_in in BUILT_IN_RECIPES {
        let loaded = recipe::load(built_in.name, &["seed=1"]).unwrap();
        let json = serde_json::to_value(&loaded).unwrap();
        assert_eq!(
            serde_json::from_value::<recipe::Recipe>(json).unwrap(),
            loaded
        );
    }
    assert_eq!(
        recipe::load("paper", &["seed=1"])
            .unwrap()
            .count_epochs_without_rule_loss(),
        0
    );
    assert_rejected("papre", &[], "(default, atlop, dreeam, ");
}

#[test]
fn overrides_take_precedence_over_the_file_and_the_default_recipe() {
    let directory = TempDir::new().unwrap();
    let path = write_recipe(
        &directory,
        "\u{feff}seed = 1\r\n[training]\r\nepochs = 7\r\nclip = 2\r\n",
    );
    let overrides = [
        "seed = 2",
        "training.loss=adaptive-threshold",
        "logic.miner.typed=true",
        "logic.method=bcbr",
    ];
    let loaded = recipe::load(&path, &overrides).unwrap();
    assert_eq!(loaded.seed, 2);
    assert_eq!(loaded.training.epochs, 7);
    assert_eq!(loaded.training.max_gradient_norm, 2.0);
    assert_eq!(loaded.model.window_size, 192);
    assert!(loaded.logic.miner.typed);
}

#[test]
fn letter_case_and_number_formats_are_normalized() {
    let directory = TempDir::new().unwrap();
    let irregular_text = "Seed = '2'\nBackbone = 'DREEAM'\nEncoder = 'My/Encoder'\n[Training]\nepochs = 7.0\nclip = '2,5'\n\
                          [mentions]\nfind = 'False'\n[logic]\nmethod = 'LogiRE'\nlogire.rounds = '3'";
    let path = write_recipe(&directory, irregular_text);
    let regular_overrides = "seed=2 backbone=dreeam encoder=My/Encoder training.epochs=7 training.clip=2.5 \
                             mentions.find=false logic.method=logire logic.logire.rounds=3 training.head_rate=0.005";
    let expected = recipe::load("default", &Vec::from_iter(regular_overrides.split(' '))).unwrap();
    assert_eq!(
        recipe::load(&path, &["training.head_rate=0,005"]).unwrap(),
        expected
    );
    assert_eq!(expected.encoder, "My/Encoder");

    let overrides = [
        "logic.miner.min_confidence=0,5",
        "logic.milr.margins=['0,1', 1]",
    ];
    let logic = recipe::load("paper", &overrides).unwrap().logic;
    assert_eq!(logic.miner.min_confidence, Some(0.5));
    assert_eq!(logic.milr.margins, [0.1, 1.0]);
}

#[test]
fn errors_name_the_key_and_the_layer() {
    for (assignment, expected) in [
        ("training.epochs=1,500", "in `training.epochs`"),
        ("training.epochs=1.5", "in `training.epochs`"),
        ("scratch.width=99999999", "scratch.width must be"),
        ("training.epoch=3", "unknown field `epoch`"),
        ("training.dropout=1", "training.dropout must be"),
    ] {
        assert_rejected("default", &[assignment], expected);
    }
    // Only the final recipe must be valid, and the error names the override that made it invalid.
    assert!(recipe::load("paper", &["evidence.teacher=t", "backbone=dreeam"]).is_ok());
    assert_rejected(
        "paper",
        &["evidence.teacher=t", "seed=1"],
        "evidence.teacher=t",
    );

    let directory = TempDir::new().unwrap();
    let path = write_recipe(&directory, "[training]\nhead_rate = 0,5\n");
    assert_rejected(
        &path,
        &["seed=1"],
        "custom.toml: TOML parse error at line 2",
    );
}

#[test]
fn settings_of_a_disabled_rule_loss_are_rejected() {
    let directory = TempDir::new().unwrap();
    assert_rejected("default", &["logic.weight=1"], "off by default");
    assert_rejected(
        &write_recipe(&directory, "seed = 1"),
        &["logic.weight=1"],
        "off by default",
    );
    let default_copy = write_recipe(&directory, recipe::find_built_in("default").unwrap());
    assert_rejected(&default_copy, &["logic.rules=custom.pl"], "off by default");
    assert_eq!(
        recipe::load("paper", &["logic.weight=1"])
            .unwrap()
            .logic
            .weight,
        1.0
    );
}
