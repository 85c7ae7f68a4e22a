//! A dataset in memory: its three splits and its gold rules.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use anyhow::Context;
use docrule::sample;
use docrule_data::{Corpus, Document};
use docrule_rules::RuleSet;

#[derive(Clone, Copy, PartialEq)]
pub enum Split {
    Train,
    Dev,
    Test,
}

impl Split {
    pub const ALL: [Self; 3] = [Self::Train, Self::Dev, Self::Test];
}

impl fmt::Display for Split {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Train => "train",
            Self::Dev => "dev",
            Self::Test => "test",
        })
    }
}

/// The files of a dataset. A split without a file is empty.
#[derive(Default)]
pub struct DatasetPaths {
    pub train: Option<PathBuf>,
    pub dev: Option<PathBuf>,
    pub test: Option<PathBuf>,
    pub rules: Option<PathBuf>,
}

pub struct Dataset {
    /// Indexed by [`Split`]. The test split is empty if its labels are not public.
    corpora: [Corpus; 3],
    /// The rules that the Logic score checks, if there are any.
    pub gold_rules: RuleSet,
    /// Sentences that say how the splits differ from the official ones.
    pub notes: Vec<String>,
    digests: [OnceLock<String>; 3],
}

impl Dataset {
    pub fn read(paths: DatasetPaths) -> anyhow::Result<Self> {
        let read_corpus = |path: Option<PathBuf>| path.map_or(Ok(Corpus::default()), Corpus::read);
        let gold_rules = paths.rules.as_deref().map(RuleSet::read).transpose()?;
        Ok(Self {
            corpora: [
                read_corpus(paths.train)?,
                read_corpus(paths.dev)?,
                read_corpus(paths.test)?,
            ],
            gold_rules: gold_rules.unwrap_or_default(),
            notes: Vec::new(),
            digests: Default::default(),
        })
    }

    /// Writes the synthetic sample into `directory`, where the `docrule` command can use it too, and reads it.
    pub fn generate_sample(directory: &Path) -> anyhow::Result<Self> {
        sample::write(directory)?;
        let [train, dev, test, rules] = sample::list_files(directory).map(Some);
        Self::read(DatasetPaths {
            train,
            dev,
            test,
            rules,
        })
    }

    pub fn get_corpus(&self, split: Split) -> &Corpus {
        &self.corpora[split as usize]
    }

    pub fn get_documents(&self, split: Split) -> &[Document] {
        &self.get_corpus(split).documents
    }

    /// Moves the last `document_count` training documents to `split`.
    pub fn hold_out_documents(
        &mut self,
        split: Split,
        document_count: usize,
    ) -> anyhow::Result<()> {
        let train = &mut self.corpora[Split::Train as usize].documents;
        let remaining_count = train
            .len()
            .checked_sub(document_count)
            .filter(|&count| count > 0)
            .with_context(|| {
                format!("the training file needs more than {document_count} documents")
            })?;
        self.corpora[split as usize].documents = train.split_off(remaining_count);
        Ok(())
    }

    /// Keeps the shortest `document_counts[split]` documents of each split.
    pub fn keep_shortest_documents(&mut self, document_counts: [usize; 3]) {
        for (corpus, document_count) in self.corpora.iter_mut().zip(document_counts) {
            corpus
                .documents
                .sort_by_key(|document| document.words.len());
            corpus.documents.truncate(document_count);
        }
        self.notes
            .push("These are only the shortest documents, so the scores prove little.".into());
    }

    /// Returns the digest of `split`. It is cached, so the split must not change afterwards.
    pub fn get_digest(&self, split: Split) -> &str {
        self.digests[split as usize]
            .get_or_init(|| docrule::compute_corpus_digest([self.get_documents(split)]))
    }
}
