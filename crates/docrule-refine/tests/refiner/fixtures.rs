//! Synthetic documents that satisfy planted rules, and the noisy predictions of a simulated model.

use docrule_data::{Document, Entity, Label, Mention, Prediction, Words};
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_xoshiro::Xoshiro256PlusPlus;

/// Generates `document_count` documents, each with three people who are born in three of twelve
/// towns.
///
/// Town `i` is always in country `i % 4`, and people are citizens of the country of their birth.
/// The words are shuffled, so the text does not show which entities are related.
pub fn generate_documents(seed: u64, document_count: usize) -> Vec<Document> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    (0..document_count)
        .map(|index| generate_document(format!("{seed}-{index}"), &mut rng))
        .collect()
}

fn generate_document(title: String, rng: &mut Xoshiro256PlusPlus) -> Document {
    let mut countries = [0, 1, 2, 3];
    countries.shuffle(rng);
    let mut typed_names = Vec::new();
    let mut labels = Vec::new();
    for country in &countries[..3] {
        let offset = typed_names.len();
        typed_names.push((format!("Person{}", rng.random::<u32>()), "person"));
        let town = country + 4 * rng.random_range(0..3);
        typed_names.push((format!("Town{town}"), "town"));
        typed_names.push((format!("Land{country}"), "land"));
        for (head, relation, tail) in [(0, "born_in", 1), (1, "in", 2), (0, "citizen_of", 2)] {
            labels.push(Label {
                head: offset + head,
                tail: offset + tail,
                relation: relation.to_owned(),
                evidence: Vec::new(),
            });
        }
    }
    let mut positions = Vec::from_iter(0..typed_names.len());
    positions.shuffle(rng);
    let mut words = vec![title.clone(); typed_names.len() + 1];
    let mut entities = Vec::new();
    for ((name, entity_type), position) in typed_names.into_iter().zip(positions) {
        words[position].clone_from(&name);
        let mention = Mention {
            name,
            entity_type: entity_type.to_owned(),
            word_span: position..position + 1,
            char_span: None,
        };
        entities.push(Entity {
            mentions: vec![mention],
        });
    }
    Document {
        title,
        words: Words::from_sentences([words]),
        entities,
        labels: Some(labels),
    }
}

/// Creates an accepted prediction without a score.
pub fn create_prediction(
    document: &Document,
    head: usize,
    relation: &str,
    tail: usize,
) -> Prediction {
    Prediction {
        title: document.title.clone(),
        head,
        tail,
        relation: relation.to_owned(),
        score: None,
        evidence: None,
        accepted: true,
    }
}

/// Converts the labels of `document` to predictions.
pub fn create_gold_predictions(document: &Document) -> Vec<Prediction> {
    document
        .facts()
        .iter()
        .map(|label| create_prediction(document, label.head, &label.relation, label.tail))
        .collect()
}

/// Simulates a model with scores and candidates. It often misses `citizen_of`, and may also predict
/// any fact with a wrong tail.
pub fn simulate_predictions(documents: &[Document]) -> Vec<Prediction> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(7);
    let mut predictions = Vec::new();
    for correct in documents.iter().flat_map(create_gold_predictions) {
        let is_often_missed = correct.relation == "citizen_of";
        let min_score = if is_often_missed { -0.5 } else { 0.4 };
        let incorrect = Prediction {
            tail: (correct.tail + 3) % 9,
            ..correct.clone()
        };
        for (prediction, score_range) in [(correct, min_score..1.0), (incorrect, -0.5..0.65)] {
            let score: f32 = rng.random_range(score_range);
            if score >= 0.05 {
                predictions.push(Prediction {
                    score: Some(score),
                    accepted: score > 0.5,
                    ..prediction
                });
            }
        }
    }
    predictions
}

/// Returns the accepted `predictions` without their scores.
pub fn remove_scores(predictions: &[Prediction]) -> Vec<Prediction> {
    predictions
        .iter()
        .filter(|prediction| prediction.accepted)
        .map(|prediction| Prediction {
            score: None,
            ..prediction.clone()
        })
        .collect()
}

/// Returns those of `predictions` that are for `document`.
pub fn select_predictions(document: &Document, predictions: &[Prediction]) -> Vec<Prediction> {
    predictions
        .iter()
        .filter(|prediction| prediction.title == document.title)
        .cloned()
        .collect()
}
