//! Digests of the corpora and the rules of a run, by which resuming detects a change.

use docrule_data::Document;
use docrule_pipeline::encode_hex;
use docrule_rules::RuleSet;
use sha1::{Digest, Sha1};

/// Returns a SHA-1 digest of what the rule loss uses of `rule_set`: each rule and its strength.
pub fn compute_rules_digest(rule_set: &RuleSet) -> String {
    let mut hasher = Sha1::new();
    for rule in &rule_set.rules {
        hasher.update(format!("{rule} {:.9}\n", rule.strength()));
    }
    encode_hex(&hasher.finalize())
}

/// Returns a SHA-1 digest of what training uses of `corpora`. It does not depend on their file format.
pub fn compute_corpus_digest<const N: usize>(corpora: [&[Document]; N]) -> String {
    let mut hasher = Sha1::new();
    for corpus in corpora {
        hasher.update(format!("{}\0", corpus.len()));
        for document in corpus {
            hash_document(document, &mut hasher);
        }
    }
    encode_hex(&hasher.finalize())
}

fn hash_document(document: &Document, hasher: &mut Sha1) {
    let mut hash_field = |field: &str| {
        hasher.update(field);
        hasher.update("\0");
    };
    document.words.iter().for_each(&mut hash_field);
    for sentence in document.words.sentences() {
        hash_field(&sentence.start.to_string());
    }
    for (entity_index, entity) in document.entities.iter().enumerate() {
        for mention in &entity.mentions {
            let span = &mention.word_span;
            let entity_type = &mention.entity_type;
            hash_field(&format!(
                "{entity_index} {} {} {entity_type}",
                span.start, span.end
            ));
        }
    }
    for label in document.facts() {
        hash_field(&format!("{} {} {}", label.head, label.tail, label.relation));
    }
    if document.has_sentences() {
        for sentence_index in document.facts().iter().flat_map(|label| &label.evidence) {
            hash_field(&sentence_index.to_string());
        }
    }
}
