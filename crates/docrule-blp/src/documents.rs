//! Conversion between a model's predictions and the facts of each document.

use docrule_data::{Document, Prediction, Vocabulary};
use docrule_rules::problog::ENTITY_TYPE_PREDICATE;
use rustc_hash::FxHashMap;

use crate::{answer::Answer, error::Error, facts::Facts, options::Options, program::Program};

/// The predicted facts of one document.
///
/// Entities are local to a document, so each document is a separate inference problem.
#[derive(Debug, Clone)]
pub struct DocumentFacts {
    /// The title of the document.
    pub title: String,
    /// The accepted predictions for the document, and its entity types if a corpus was given.
    pub facts: Facts,
    /// The constant for each entity index. If it is `None`, the constant is the index itself.
    entity_names: Option<Vocabulary>,
}

impl DocumentFacts {
    /// Groups the accepted `predictions` by document, in order of first appearance.
    ///
    /// The probability of a fact is the prediction's score, or 1 if it has none, multiplied by
    /// `score_scale`. A duplicate prediction counts once, with its highest score.
    ///
    /// Without `corpus`, the constants are entity indices, as in `born_in(0,3)`. With it, they are
    /// entity names, and each entity has an `entity_type` fact for rules with type constraints.
    ///
    /// # Errors
    /// Returns [`Error::InvalidInput`] if two documents of `corpus` have the same title, if a
    /// prediction refers to a document or an entity that `corpus` lacks, or if a score is not from
    /// 0 to 1 before and after scaling.
    pub fn from_predictions(
        predictions: &[Prediction],
        corpus: Option<&[Document]>,
        score_scale: f64,
    ) -> Result<Vec<Self>, Error> {
        let mut corpus_by_title = FxHashMap::default();
        for document in corpus.into_iter().flatten() {
            if corpus_by_title.insert(&document.title, document).is_some() {
                let reason = format!("two documents have the title {:?}", document.title);
                return Err(Error::invalid_input("the corpus", reason));
            }
        }
        let mut titles = Vocabulary::default();
        let mut documents = Vec::new();
        for prediction in predictions.iter().filter(|prediction| prediction.accepted) {
            let document_index = titles.intern(&prediction.title) as usize;
            if document_index == documents.len() {
                documents.push(match corpus_by_title.get(&prediction.title) {
                    Some(document) => Self::from_entities(document)?,
                    None if corpus.is_none() => Self {
                        title: prediction.title.clone(),
                        facts: Facts::default(),
                        entity_names: None,
                    },
                    None => {
                        let reason = "the corpus has no such document";
                        return Err(create_prediction_error(prediction, reason));
                    }
                });
            }
            documents[document_index].add_prediction(prediction, score_scale)?;
        }
        for document in &mut documents {
            document.facts.remove_duplicates();
        }
        Ok(documents)
    }

    /// Runs [`Program::infer`] on these facts, and omits the corpus's entity types from the
    /// answers.
    ///
    /// # Errors
    /// Returns any error of [`Program::infer`].
    pub fn infer(&self, program: &Program, options: &Options) -> Result<Vec<Answer>, Error> {
        let mut answers = program.infer(&self.facts, options)?;
        if self.entity_names.is_some() {
            answers.retain(|answer| answer.atom.name != ENTITY_TYPE_PREDICATE);
        }
        Ok(answers)
    }

    /// Converts `answer` to a prediction, which is accepted if its probability is at least 0.5.
    ///
    /// Returns `None` unless the answer is a binary atom over two different entities.
    pub fn to_prediction(&self, answer: &Answer) -> Option<Prediction> {
        let [head, tail] = &answer.atom.arguments[..] else {
            return None;
        };
        let head = self.get_entity_index(head.name())?;
        let tail = self.get_entity_index(tail.name())?;
        (head != tail).then(|| Prediction {
            title: self.title.clone(),
            head,
            tail,
            relation: answer.atom.name.clone(),
            score: Some(answer.probability as f32),
            evidence: None,
            accepted: answer.probability >= 0.5,
        })
    }

    /// Names the entities of `document` and adds their types as facts.
    fn from_entities(document: &Document) -> Result<Self, Error> {
        let mut entity_names = Vocabulary::default();
        let mut facts = Facts::default();
        for (entity_index, entity) in document.entities.iter().enumerate() {
            let mut name = entity.name().to_owned();
            // Two entities can have the same name, so a duplicate gets its index as a suffix.
            while entity_names.intern(&name) as usize != entity_index {
                name = format!("{name}#{entity_index}");
            }
            facts.add(ENTITY_TYPE_PREDICATE, &[&name, entity.entity_type()], 1.0)?;
        }
        Ok(Self {
            title: document.title.clone(),
            facts,
            entity_names: Some(entity_names),
        })
    }

    fn add_prediction(&mut self, prediction: &Prediction, score_scale: f64) -> Result<(), Error> {
        let head = self.get_entity_constant(prediction.head);
        let tail = self.get_entity_constant(prediction.tail);
        let Some((head, tail)) = head.zip(tail) else {
            let entity_index = prediction.head.max(prediction.tail);
            let reason = format!("the document has no entity {entity_index}");
            return Err(create_prediction_error(prediction, reason));
        };
        // The conversion goes through decimal text, because `0.8_f32` widens to 0.800000011920929.
        let score = prediction
            .score
            .map_or(1.0, |score| score.to_string().parse().unwrap_or(f64::NAN));
        if !(0.0..=1.0).contains(&score) {
            let reason = format!("its score, {score}, is not a probability from 0 to 1");
            return Err(create_prediction_error(prediction, reason));
        }
        self.facts
            .add(&prediction.relation, &[&head, &tail], score * score_scale)?;
        Ok(())
    }

    fn get_entity_constant(&self, entity_index: usize) -> Option<String> {
        match &self.entity_names {
            Some(names) => {
                (entity_index < names.len()).then(|| names.get_name(entity_index as u32).to_owned())
            }
            None => Some(entity_index.to_string()),
        }
    }

    fn get_entity_index(&self, constant: &str) -> Option<usize> {
        match &self.entity_names {
            Some(names) => names.get_id(constant).map(|id| id as usize),
            None => constant.parse().ok(),
        }
    }
}

fn create_prediction_error(prediction: &Prediction, reason: impl Into<String>) -> Error {
    let input = format!(
        "the prediction {}({},{}) for {:?}",
        prediction.relation, prediction.head, prediction.tail, prediction.title
    );
    Error::invalid_input(input, reason)
}
