//! Small documents and backbones for unit tests.

use candle_core::Device;
use docrule_data::{Document, Entity, Label, Mention, Words};

use crate::{Architecture, Backbone, BackboneSettings, EncoderInit, ScratchEncoderConfig};

/// Creates an entity with a one-word mention at each of `word_indices`.
pub fn create_entity(word_indices: &[usize]) -> Entity {
    let create_mention = |&word_index: &usize| Mention {
        name: String::new(),
        entity_type: String::new(),
        word_span: word_index..word_index + 1,
        char_span: None,
    };
    Entity {
        mentions: word_indices.iter().map(create_mention).collect(),
    }
}

/// Creates a one-sentence document with an entity at each of `word_indices`, and one fact.
pub fn create_document(word_count: usize, word_indices: &[usize]) -> Document {
    let label = Label {
        head: 0,
        tail: 1,
        relation: "r".into(),
        evidence: Vec::new(),
    };
    let entities = word_indices.iter().map(|&index| create_entity(&[index]));
    Document {
        title: "test".into(),
        words: Words::from_sentences([vec!["a"; word_count]]),
        entities: entities.collect(),
        labels: Some(vec![label]),
    }
}

/// Creates an untrained backbone for the relations and entity types of `document`.
pub fn create_backbone(architecture: Architecture, document: &Document) -> Backbone {
    let settings = BackboneSettings {
        window_size: 16,
        max_labels: 1,
        ..BackboneSettings::default()
    };
    let encoder_init = EncoderInit::Scratch(ScratchEncoderConfig {
        hidden_size: 8,
        layer_count: 1,
        head_count: 2,
    });
    let train = std::slice::from_ref(document);
    Backbone::new(architecture, settings, encoder_init, train, 1, &Device::Cpu).unwrap()
}
