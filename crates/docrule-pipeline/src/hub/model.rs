//! A revision of a model on the hub, and its paths in the cache.

use std::{
    env, fmt,
    fs::{self, File},
    path::PathBuf,
};

use super::environment::get_variable;
use crate::error::Error;

const DEFAULT_REVISION: &str = "main";

pub(super) struct HubModel {
    /// `owner/name`, or `name` alone.
    pub repository: String,
    /// A branch, a tag or a commit hash.
    pub revision: String,
    /// The root of a cache in the hub's layout.
    pub cache_directory: PathBuf,
}

impl HubModel {
    /// Parses `owner/name@revision`, in which the owner and the revision are optional.
    pub fn parse(name: &str) -> Option<Self> {
        let (repository, revision) = name.split_once('@').unwrap_or((name, DEFAULT_REVISION));
        // Each segment becomes part of a path in the cache.
        let is_valid_segment = |segment: &str| {
            segment.starts_with(|first: char| first.is_ascii_alphanumeric())
                && segment
                    .chars()
                    .all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character))
        };
        let is_valid = repository.split('/').count() <= 2
            && repository
                .split('/')
                .chain(revision.split('/'))
                .all(is_valid_segment);
        is_valid.then(|| Self {
            repository: repository.to_owned(),
            revision: revision.to_owned(),
            cache_directory: get_docrule_cache().unwrap_or_else(hf_hub::resolve_cache_dir),
        })
    }

    /// Returns the name of the model's directory in any cache with the hub's layout.
    pub fn get_directory_name(&self) -> String {
        format!("models--{}", self.repository.replace('/', "--"))
    }

    /// Returns the directory with the model's `blobs`, `refs` and `snapshots`.
    pub fn get_directory(&self) -> PathBuf {
        self.cache_directory.join(self.get_directory_name())
    }

    /// Returns the directory with the files of the revision, if the cache has one.
    pub fn get_snapshot_directory(&self) -> Option<PathBuf> {
        let directory = self.get_directory();
        let reference = fs::read_to_string(directory.join("refs").join(&self.revision));
        let commit = reference
            .as_deref()
            .map_or(self.revision.as_str(), str::trim);
        Some(directory.join("snapshots").join(commit)).filter(|snapshot| snapshot.is_dir())
    }

    /// Returns the directory `owner--name` of docrule's own cache, which holds the files of the
    /// default revision without the hub's layout. It is read but never written.
    pub fn get_flat_directory(&self) -> Option<PathBuf> {
        let get_user_cache = || {
            let xdg_cache = get_variable("XDG_CACHE_HOME").map(PathBuf::from);
            Some(
                xdg_cache
                    .or(env::home_dir().map(|home| home.join(".cache")))?
                    .join("docrule/encoders"),
            )
        };
        let cache = get_docrule_cache().or_else(get_user_cache)?;
        (self.revision == DEFAULT_REVISION).then(|| cache.join(self.repository.replace('/', "--")))
    }

    /// Waits until no other docrule process downloads this model. Dropping the file unlocks it.
    pub fn lock(&self) -> Result<File, Error> {
        let directory = self
            .cache_directory
            .join(".locks")
            .join(self.get_directory_name());
        let path = directory.join("docrule.lock");
        let file = fs::create_dir_all(&directory).and_then(|()| File::create(&path));
        file.and_then(|file| file.lock().map(|()| file))
            .map_err(|cause| {
                Error::file(
                    &path,
                    format!("{cause}; DOCRULE_CACHE selects another cache directory"),
                )
            })
    }
}

impl fmt::Display for HubModel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.revision.as_str() {
            DEFAULT_REVISION => formatter.write_str(&self.repository),
            revision => write!(formatter, "{}@{revision}", self.repository),
        }
    }
}

fn get_docrule_cache() -> Option<PathBuf> {
    get_variable("DOCRULE_CACHE").map(|root| PathBuf::from(root).join("encoders"))
}
