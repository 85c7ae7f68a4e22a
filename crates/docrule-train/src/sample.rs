//! A synthetic corpus whose labels satisfy a few known rules.
//!
//! Each document describes two people. Some of its facts are stated in a sentence, and the others follow
//! from those by the [`RULES`].

use std::path::{Path, PathBuf};

use docrule_data::{
    CorpusFormat, Document, Entity, Error, Label, Mention, Words, write_atomically, write_corpus,
};
use rand::{
    RngExt, SeedableRng,
    seq::{IndexedRandom, SliceRandom},
};
use rand_chacha::ChaCha8Rng;

/// The rules that every document satisfies, in ProbLog's syntax.
pub const RULES: &str = "\
citizen_of(A,B) :- born_in(A,C), city_in(C,B).
works_for(A,B) :- leads(A,B).
spouse_of(A,B) :- spouse_of(B,A).
";

const PEOPLE: [&str; 12] = [
    "Ada", "Bram", "Cleo", "Dov", "Esme", "Finn", "Gus", "Hana", "Ivo", "Juno", "Kai", "Lena",
];
const COMPANIES: [&str; 6] = [
    "Ambertide",
    "Bluefern",
    "Corvane",
    "Duskwell",
    "Embermill",
    "Foxglade",
];
/// Each country with its cities.
const COUNTRIES: [(&str, [&str; 3]); 4] = [
    ("Norvia", ["Aldmoor", "Brenwick", "Calder"]),
    ("Ostland", ["Dunmere", "Eskhaven", "Farrow"]),
    ("Sudoria", ["Glenport", "Hollin", "Irvale"]),
    ("Westmark", ["Jarrow", "Kelby", "Lornstead"]),
];

/// The paraphrases of a verb phrase, and the relations that it states between its subject and object.
struct Template {
    phrases: [&'static str; 2],
    relations: &'static [&'static str],
}

const LIES_IN: Template = Template::new(["lies in", "is a city in"], &["city_in"]);
const BORN_IN: Template = Template::new(["was born in", "is a native of"], &["born_in"]);
const VISITED: Template = Template::new(["once visited", "wrote about"], &[]);
const LEADS: Template = Template::new(["leads", "is the head of"], &["leads", "works_for"]);
const WORKS_AT: Template = Template::new(["works at", "is employed by"], &["works_for"]);
const CRITICIZED: Template = Template::new(["criticised", "has never heard of"], &[]);
const MARRIED: Template = Template::new(["married", "is married to"], &["spouse_of"]);
const MET: Template = Template::new(["met", "argued with"], &[]);

impl Template {
    const fn new(phrases: [&'static str; 2], relations: &'static [&'static str]) -> Self {
        Self { phrases, relations }
    }
}

/// Returns `document_count` labelled documents, which depend only on `seed`. Their titles include the seed.
pub fn generate(seed: u64, document_count: usize) -> Vec<Document> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    (0..document_count)
        .map(|index| generate_document(&mut rng, format!("sample-{seed}-{index}")))
        .collect()
}

/// Returns the paths at which [`write()`] stores the training, dev and test documents and the [`RULES`].
pub fn list_files(directory: &Path) -> [PathBuf; 4] {
    ["train.json", "dev.json", "test.json", "rules.pl"].map(|name| directory.join(name))
}

/// Writes 300 training, 50 dev and 50 test documents and the [`RULES`] into `directory`.
///
/// # Errors
/// Fails if a file cannot be written.
pub fn write(directory: &Path) -> Result<(), Error> {
    let [train_path, dev_path, test_path, rules_path] = list_files(directory);
    write_corpus(&train_path, &generate(1, 300), CorpusFormat::Docred)?;
    write_corpus(&dev_path, &generate(2, 50), CorpusFormat::Docred)?;
    write_corpus(&test_path, &generate(3, 50), CorpusFormat::Docred)?;
    write_atomically(&rules_path, |file| file.write_all(RULES.as_bytes()))
}

#[derive(Clone, Copy, PartialEq)]
struct NamedEntity {
    name: &'static str,
    entity_type: &'static str,
}

impl NamedEntity {
    fn new(name: &'static str, entity_type: &'static str) -> Self {
        Self { name, entity_type }
    }
}

struct Sentence {
    subject: NamedEntity,
    phrase: &'static str,
    object: NamedEntity,
}

struct NamedFact {
    head: NamedEntity,
    relation: &'static str,
    tail: NamedEntity,
    /// The subject and the object of the sentence that states the fact, or its first premise.
    evidence: [NamedEntity; 2],
}

fn generate_document(rng: &mut ChaCha8Rng, title: String) -> Document {
    let people = Vec::from_iter(
        PEOPLE
            .sample(rng, 2)
            .map(|name| NamedEntity::new(name, "person")),
    );
    let companies = COMPANIES
        .sample(rng, 2)
        .map(|name| NamedEntity::new(name, "company"));
    let countries = COUNTRIES.sample(rng, 2);
    let mut builder = DocumentBuilder::default();
    for ((&person, company), (country, cities)) in people.iter().zip(companies).zip(countries) {
        let city = NamedEntity::new(cities[rng.random_range(0..cities.len())], "city");
        let country = NamedEntity::new(country, "country");
        builder.add_sentence(rng, city, LIES_IN, country);
        if rng.random_bool(0.75) {
            builder.add_sentence(rng, person, BORN_IN, city);
            builder.add_implied_fact(person, "citizen_of", country);
        } else {
            builder.add_sentence(rng, person, VISITED, city);
        }
        let template = match rng.random_range(0..3) {
            0 => LEADS,
            1 => WORKS_AT,
            _ => CRITICIZED,
        };
        builder.add_sentence(rng, person, template, company);
    }
    if rng.random_bool(0.5) {
        builder.add_sentence(rng, people[0], MARRIED, people[1]);
        builder.add_implied_fact(people[1], "spouse_of", people[0]);
    } else {
        builder.add_sentence(rng, people[0], MET, people[1]);
    }
    builder.sentences.shuffle(rng);
    builder.build(title)
}

#[derive(Default)]
struct DocumentBuilder {
    sentences: Vec<Sentence>,
    facts: Vec<NamedFact>,
}

impl DocumentBuilder {
    /// Adds a sentence with a random phrase of `template`, and the facts that it states.
    fn add_sentence(
        &mut self,
        rng: &mut ChaCha8Rng,
        subject: NamedEntity,
        template: Template,
        object: NamedEntity,
    ) {
        let phrase = template.phrases[rng.random_range(0..template.phrases.len())];
        self.sentences.push(Sentence {
            subject,
            phrase,
            object,
        });
        for relation in template.relations {
            self.add_implied_fact(subject, relation, object);
        }
    }

    /// Adds a fact whose evidence is the last sentence.
    fn add_implied_fact(&mut self, head: NamedEntity, relation: &'static str, tail: NamedEntity) {
        let sentence = self.sentences.last().expect("a fact follows its sentence");
        let evidence = [sentence.subject, sentence.object];
        self.facts.push(NamedFact {
            head,
            relation,
            tail,
            evidence,
        });
    }

    fn build(self, title: String) -> Document {
        let mut entities = Vec::new();
        let mut sentence_words = Vec::new();
        let mut word_count = 0;
        for sentence in &self.sentences {
            let mut words = vec![sentence.subject.name];
            words.extend(sentence.phrase.split(' '));
            add_mention(&mut entities, sentence.subject, word_count);
            add_mention(&mut entities, sentence.object, word_count + words.len());
            words.extend([sentence.object.name, "."]);
            word_count += words.len();
            sentence_words.push(words);
        }
        let get_entity_index =
            |entity| find_entity(&entities, entity).expect("every entity is in a sentence");
        let labels = Vec::from_iter(self.facts.iter().map(|fact| {
            let is_evidence =
                |sentence: &Sentence| [sentence.subject, sentence.object] == fact.evidence;
            Label {
                head: get_entity_index(fact.head),
                tail: get_entity_index(fact.tail),
                relation: fact.relation.into(),
                evidence: Vec::from_iter(self.sentences.iter().position(is_evidence)),
            }
        }));
        Document {
            title,
            words: Words::from_sentences(sentence_words),
            entities,
            labels: Some(labels),
        }
    }
}

fn add_mention(entities: &mut Vec<Entity>, entity: NamedEntity, word_index: usize) {
    let mention = Mention {
        name: entity.name.into(),
        entity_type: entity.entity_type.into(),
        word_span: word_index..word_index + 1,
        char_span: None,
    };
    match find_entity(entities, entity) {
        Some(index) => entities[index].mentions.push(mention),
        None => entities.push(Entity {
            mentions: vec![mention],
        }),
    }
}

fn find_entity(entities: &[Entity], target: NamedEntity) -> Option<usize> {
    entities
        .iter()
        .position(|entity| entity.name() == target.name)
}
