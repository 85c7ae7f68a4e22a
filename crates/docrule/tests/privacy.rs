//! What a model directory discloses about its training and dev documents.

mod common;

use std::{collections::BTreeSet, fs, path::Path};

use common::TestRun;
use docrule::{
    Existing,
    data::{Document, Words},
    sample,
};
use sha1::{Digest, Sha1};

/// The name of one person in five documents, the minimum number for a model to store it.
const FREQUENT_NAME: &str = "Frequentname";

/// Returns three Cyrillic letters that stand for `number`. No weight or key has them by chance.
fn create_suffix(number: usize) -> String {
    let letters = Vec::from_iter('а'..='я');
    String::from_iter([
        'ж',
        letters[number / letters.len()],
        letters[number % letters.len()],
    ])
}

/// Gives `name` to one person of `document`, and appends an alias for it, a word and an abbreviation
/// that end in `suffix`, three times each.
fn insert_terms(document: &mut Document, name: &str, suffix: &str) {
    let mut words = Vec::from_iter(document.words.iter().map(str::to_owned));
    let mut sentences = Vec::from_iter(document.words.sentences());
    let person = document
        .entities
        .iter_mut()
        .find(|entity| entity.entity_type() == "person")
        .unwrap();
    for mention in &mut person.mentions {
        name.clone_into(&mut mention.name);
        name.clone_into(&mut words[mention.word_span.start]);
    }
    for _ in 0..3 {
        let start = words.len();
        let mut alias = person.mentions[0].clone();
        alias.name = format!("Alias{suffix}");
        alias.word_span = start..start + 1;
        words.extend([
            alias.name.clone(),
            format!("word{suffix}"),
            format!("Abbr{suffix}."),
        ]);
        sentences.push(start..words.len());
        person.mentions.push(alias);
    }
    document.words = Words::from_sentences(sentences.into_iter().map(|range| &words[range]));
}

struct Corpora {
    train: Vec<Document>,
    dev: Vec<Document>,
    /// The suffixes of all words that fewer than five documents have, and every title.
    rare_terms: BTreeSet<String>,
}

fn create_corpora() -> Corpora {
    let mut documents = sample::generate(1, 125);
    let mut rare_terms =
        BTreeSet::from_iter(documents.iter().map(|document| document.title.clone()));
    let (frequent, rare) = documents.split_at_mut(5);
    frequent
        .iter_mut()
        .for_each(|document| insert_terms(document, FREQUENT_NAME, "often"));
    for (number, group) in rare.chunks_mut(4).enumerate() {
        let suffix = create_suffix(number);
        group
            .iter_mut()
            .for_each(|document| insert_terms(document, &format!("Name{suffix}"), &suffix));
        rare_terms.insert(suffix);
    }
    let dev = documents.split_off(85);
    Corpora {
        train: documents,
        dev,
        rare_terms,
    }
}

fn train_model(directory: &Path, corpora: &Corpora, overrides: &[&str], epoch_count: usize) {
    let base = ["training.epochs=2", "scratch.width=16", "mentions.epochs=1"];
    let mut run = TestRun::new(0, 0, &base)
        .with_overrides(overrides)
        .with_train(&corpora.train);
    run.dev.clone_from(&corpora.dev);
    run.with_existing(Existing::Resume)
        .with_epoch_limit(epoch_count)
        .run(directory)
        .unwrap();
}

/// Returns the names of the files in `directory` that contain one of `terms`, in any letter case.
fn find_disclosing_files(directory: &Path, terms: &BTreeSet<String>) -> BTreeSet<String> {
    let entries = fs::read_dir(directory).unwrap().map(Result::unwrap);
    let disclosing = entries.filter(|entry| {
        let content = String::from_utf8_lossy(&fs::read(entry.path()).unwrap()).to_lowercase();
        terms
            .iter()
            .any(|term| content.contains(&term.to_lowercase()))
    });
    disclosing
        .map(|entry| entry.file_name().into_string().unwrap())
        .collect()
}

/// Returns the digest under which a known fact would store each entity name, frequent or rare.
fn compute_name_digests(corpora: &Corpora) -> BTreeSet<String> {
    let entities = corpora
        .train
        .iter()
        .chain(&corpora.dev)
        .flat_map(|document| &document.entities);
    let compute_digest = |name: &str| {
        String::from_iter(
            Sha1::digest(name.to_lowercase())[..8]
                .iter()
                .map(|byte| format!("{byte:02x}")),
        )
    };
    entities
        .flat_map(|entity| &entity.mentions)
        .map(|mention| compute_digest(&mention.name))
        .collect()
}

#[test]
fn no_file_of_a_default_model_has_a_rare_term_or_a_name_digest() {
    let corpora = create_corpora();
    let private_terms = &corpora.rare_terms | &compute_name_digests(&corpora);
    for overrides in [
        ["backbone=atlop", "logic.method=bcbr"],
        ["backbone=dreeam", "logic.method=milr"],
        ["backbone=bilstm", "logic.method=logire"],
    ] {
        let directory = tempfile::tempdir().unwrap();
        for (epoch_count, last_file) in [(1, "checkpoint.safetensors"), (2, "mentions.json")] {
            train_model(directory.path(), &corpora, &overrides, epoch_count);
            assert!(directory.path().join(last_file).exists());
            let files = find_disclosing_files(directory.path(), &private_terms);
            assert!(files.is_empty(), "{overrides:?}: {files:?}");
        }
        let files = find_disclosing_files(directory.path(), &[FREQUENT_NAME.to_owned()].into());
        assert!(
            files.contains("tokenizer.json") && files.contains("mentions.json"),
            "{files:?}"
        );
    }
}

#[test]
fn training_facts_are_stored_only_on_request() {
    let corpora = create_corpora();
    let directory = tempfile::tempdir().unwrap();
    let read_known_facts = || {
        let text = fs::read_to_string(directory.path().join("refiner.json")).unwrap();
        let refiner: serde_json::Value = text.parse().unwrap();
        refiner["known"]
            .as_array()
            .expect("the refiner shows a gain")
            .clone()
    };
    train_model(directory.path(), &corpora, &[], 2);
    assert!(read_known_facts().is_empty());

    train_model(
        directory.path(),
        &corpora,
        &["refinement=rules-and-facts"],
        2,
    );
    assert_eq!(read_known_facts().len(), corpora.train.len());
    let files = find_disclosing_files(directory.path(), &compute_name_digests(&corpora));
    assert_eq!(files, BTreeSet::from(["refiner.json".to_owned()]));
}
