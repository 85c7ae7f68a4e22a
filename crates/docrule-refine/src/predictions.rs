//! A compact store of a model's predictions, grouped by document title.

use std::path::Path;

use docrule_data::{Document, Prediction, Vocabulary, for_each_document, for_each_prediction};

use crate::{
    error::Error,
    validation::{validate_document_predictions, validate_relations, validate_score},
};

/// Predictions that are grouped by document title, and packed so that millions fit in memory.
#[derive(Debug, Clone, Default)]
pub struct PredictionsByTitle {
    titles: Vocabulary,
    relations: Vocabulary,
    /// The predictions of each title id.
    groups: Vec<Vec<PackedPrediction>>,
    /// For each title id, whether a document with that title has been seen.
    is_matched: Vec<bool>,
    /// The concatenated lists of evidence sentences, each prefixed with its length.
    evidence_lists: Vec<usize>,
}

#[derive(Debug, Clone, Copy)]
struct PackedPrediction {
    head: u32,
    tail: u32,
    relation: u32,
    /// The score, or NaN if the prediction has none.
    score: f32,
    /// The offset in `evidence_lists` just after the length prefix, or 0 if there is no list.
    evidence_offset: u32,
    accepted: bool,
}

impl PredictionsByTitle {
    /// Reads a file in any format that [`read_predictions`](docrule_data::read_predictions)
    /// accepts. The predictions may be in any order.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Data`] if `path` cannot be read or parsed, and otherwise the errors of
    /// [`new`](Self::new).
    pub fn read(path: &Path) -> Result<Self, Error> {
        let mut store = Self::default();
        for_each_prediction(path, |prediction| store.add_prediction(&prediction))?;
        Ok(store)
    }

    /// Groups `predictions`, which may be in any order.
    ///
    /// # Errors
    ///
    /// Returns [`Error::InvalidPrediction`] for a score outside the range 0 to 1, or an entity
    /// index that does not fit in a `u32`.
    pub fn new(predictions: &[Prediction]) -> Result<Self, Error> {
        let mut store = Self::default();
        for prediction in predictions {
            store.add_prediction(prediction)?;
        }
        Ok(store)
    }

    /// Iterates over the titles in order of first appearance.
    pub fn titles(&self) -> impl Iterator<Item = &str> {
        self.titles.iter()
    }

    /// Reads the corpus at `corpus_path` once and checks it against the predictions, so that a
    /// mismatch is reported before any document is processed.
    ///
    /// # Errors
    ///
    /// Returns [`Error::Data`] if the corpus cannot be read, [`Error::InvalidPrediction`] for an
    /// entity index that is out of range, any error of `validate_document`, and the errors that
    /// [`take_predictions`](Self::take_predictions) and [`finish`](Self::finish) would return.
    pub fn validate_corpus(
        &mut self,
        corpus_path: &Path,
        validate_document: impl Fn(&Document) -> Result<(), Error>,
    ) -> Result<(), Error> {
        for_each_document(corpus_path, |document| {
            let title_id = self.match_title(&document.title)?;
            let highest_indexed = self.groups[title_id]
                .iter()
                .max_by_key(|packed| packed.head.max(packed.tail))
                .map(|&packed| self.unpack_prediction(&document.title, packed));
            validate_document_predictions(&document, highest_indexed.as_slice())?;
            validate_document(&document)
        })?;
        self.check_all_titles_matched()?;
        self.is_matched.fill(false);
        Ok(())
    }

    /// Removes and returns the predictions for `title`, which may be none.
    ///
    /// # Errors
    ///
    /// Returns [`Error::DuplicateTitle`] if `title` was requested before, even if it had no
    /// predictions.
    pub fn take_predictions(&mut self, title: &str) -> Result<Vec<Prediction>, Error> {
        let title_id = self.match_title(title)?;
        Ok(std::mem::take(&mut self.groups[title_id])
            .into_iter()
            .map(|packed| self.unpack_prediction(title, packed))
            .collect())
    }

    /// Checks that the predictions of every title were taken.
    ///
    /// # Errors
    ///
    /// Returns [`Error::UnknownTitles`] if some title was never requested.
    pub fn finish(self) -> Result<(), Error> {
        self.check_all_titles_matched()
    }

    pub(crate) fn has_scores(&self) -> bool {
        self.iter_packed().any(|packed| !packed.score.is_nan())
    }

    /// Iterates over the scores of the predictions that are not accepted. A missing score is 0.
    pub(crate) fn iter_candidate_scores(&self) -> impl Iterator<Item = f32> {
        // `max` maps NaN to 0.
        self.iter_packed()
            .filter(|packed| !packed.accepted)
            .map(|packed| packed.score.max(0.0))
    }

    pub(crate) fn count_accepted(&self) -> usize {
        self.iter_packed().filter(|packed| packed.accepted).count()
    }

    /// Fails if most predictions have a relation that is not in `training_relations`.
    pub(crate) fn validate_relations(&self, training_relations: &Vocabulary) -> Result<(), Error> {
        let relation_names = self
            .iter_packed()
            .map(|packed| self.relations.get_name(packed.relation));
        validate_relations("predictions", relation_names, training_relations)
    }

    fn iter_packed(&self) -> impl Iterator<Item = &PackedPrediction> {
        self.groups.iter().flatten()
    }

    /// Returns the id of `title`, after creating an empty group for it if it is new.
    fn intern_title(&mut self, title: &str) -> usize {
        let title_id = self.titles.intern(title) as usize;
        if title_id == self.groups.len() {
            // Most files list all predictions of one document before those of the next.
            if let Some(previous_group) = self.groups.last_mut() {
                previous_group.shrink_to_fit();
            }
            self.groups.push(Vec::new());
            self.is_matched.push(false);
        }
        title_id
    }

    /// Records that a document has `title` and returns its id. Fails for a second such document.
    fn match_title(&mut self, title: &str) -> Result<usize, Error> {
        let title_id = self.intern_title(title);
        if std::mem::replace(&mut self.is_matched[title_id], true) {
            return Err(Error::DuplicateTitle(title.to_owned()));
        }
        Ok(title_id)
    }

    fn check_all_titles_matched(&self) -> Result<(), Error> {
        let mut unmatched_titles = self
            .titles()
            .zip(&self.is_matched)
            .filter_map(|(title, is_matched)| (!is_matched).then_some(title));
        match unmatched_titles.next() {
            Some(title) => Err(Error::UnknownTitles {
                count: 1 + unmatched_titles.count(),
                example: title.to_owned(),
            }),
            None => Ok(()),
        }
    }

    fn add_prediction(&mut self, prediction: &Prediction) -> Result<(), Error> {
        validate_score(prediction)?;
        let convert_index = |index| {
            u32::try_from(index)
                .map_err(|_| Error::invalid_prediction(prediction, "is out of range"))
        };
        let mut evidence_offset = 0;
        if let Some(sentences) = &prediction.evidence {
            self.evidence_lists.push(sentences.len());
            evidence_offset = convert_index(self.evidence_lists.len())?;
            self.evidence_lists.extend(sentences);
        }
        let title_id = self.intern_title(&prediction.title);
        self.groups[title_id].push(PackedPrediction {
            head: convert_index(prediction.head)?,
            tail: convert_index(prediction.tail)?,
            relation: self.relations.intern(&prediction.relation),
            score: prediction.score.unwrap_or(f32::NAN),
            evidence_offset,
            accepted: prediction.accepted,
        });
        Ok(())
    }

    fn unpack_prediction(&self, title: &str, packed: PackedPrediction) -> Prediction {
        let offset = packed.evidence_offset as usize;
        let evidence = (offset > 0).then(|| {
            let length = self.evidence_lists[offset - 1];
            self.evidence_lists[offset..offset + length].to_vec()
        });
        Prediction {
            title: title.to_owned(),
            head: packed.head as usize,
            tail: packed.tail as usize,
            relation: self.relations.get_name(packed.relation).to_owned(),
            score: Some(packed.score).filter(|score| !score.is_nan()),
            evidence,
            accepted: packed.accepted,
        }
    }
}
