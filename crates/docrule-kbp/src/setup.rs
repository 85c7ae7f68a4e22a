//! The task's configuration files, either built in or edited by the user.

use std::{
    fs,
    path::{Path, PathBuf},
};

use docrule_data::{read_text, write_atomically};
use docrule_rules::problog::{self, Clause};

use crate::{error::Error, gazetteer::Gazetteer, mapping::Mapping, slots::Slots};

#[derive(Clone, Copy)]
struct ConfigFile {
    name: &'static str,
    built_in_text: &'static str,
}

macro_rules! include_config_file {
    ($name:literal) => {
        ConfigFile {
            name: $name,
            built_in_text: include_str!(concat!("../data/", $name)),
        }
    };
}

const CONFIG_FILES: [ConfigFile; 5] = [
    include_config_file!("slots.toml"),
    include_config_file!("places.toml"),
    include_config_file!("dbpedia.toml"),
    include_config_file!("relations.toml"),
    include_config_file!("rules.pl"),
];

/// The configuration of slot filling, which does not depend on any response or document.
#[derive(Debug, Clone)]
pub struct Setup {
    /// The slot definitions, from `slots.toml`.
    pub slots: Slots,
    /// The known places, from `places.toml`.
    pub gazetteer: Gazetteer,
    /// The mapping from a knowledge graph's predicates to slots, from `dbpedia.toml`.
    pub dbpedia_mapping: Mapping,
    /// The mapping from a model's relations to slots, from `relations.toml`.
    pub relation_mapping: Mapping,
    /// The predefined rules, from `rules.pl`.
    pub rules: Vec<Clause>,
}

impl Setup {
    /// Returns the 41 slots of TAC KBP 2013, with mappings for DBpedia, DWIE and DocRED.
    pub fn built_in() -> Self {
        Self::load_files(None).expect("the built-in files are valid")
    }

    /// Reads the configuration files in `directory`, and uses the built-in file for each that is
    /// missing.
    ///
    /// # Errors
    /// Returns [`Error::InvalidFile`] if `directory` has none of the files or one is invalid, and
    /// [`Error::Data`] if one cannot be read.
    pub fn read(directory: &Path) -> Result<Self, Error> {
        if !Self::list_file_paths(directory)
            .iter()
            .any(|path| path.exists())
        {
            let names = CONFIG_FILES.map(|file| file.name).join(", ");
            return Err(Error::invalid_file(
                directory,
                format!("has none of {names}"),
            ));
        }
        Self::load_files(Some(directory))
    }

    /// Returns the paths that [`read`](Self::read) looks for in `directory`.
    pub fn list_file_paths(directory: &Path) -> [PathBuf; 5] {
        CONFIG_FILES.map(|file| directory.join(file.name))
    }

    /// Writes the built-in files to `directory` for editing, and returns their names.
    ///
    /// # Errors
    /// Returns [`Error::InvalidFile`], before it writes anything, if one of the files exists.
    /// Returns [`Error::Data`] if a file cannot be written.
    pub fn write_built_in(directory: &Path) -> Result<[&'static str; 5], Error> {
        for path in Self::list_file_paths(directory) {
            if fs::symlink_metadata(&path).is_ok() {
                return Err(Error::invalid_file(
                    &path,
                    "exists already; choose another directory",
                ));
            }
        }
        for file in CONFIG_FILES {
            write_atomically(&directory.join(file.name), |writer| {
                writer.write_all(file.built_in_text.as_bytes())
            })?;
        }
        Ok(CONFIG_FILES.map(|file| file.name))
    }

    fn load_files(directory: Option<&Path>) -> Result<Self, Error> {
        let [
            slots_file,
            places_file,
            dbpedia_file,
            relations_file,
            rules_file,
        ] = CONFIG_FILES;
        let slots = slots_file.load_with(directory, Slots::parse)?;
        let parse_mapping = |text: &str| Mapping::parse(text, &slots);
        let parse_rules = |text: &str| match problog::parse(text) {
            Ok(program) => Ok(program.clauses),
            Err(error) => Err(error.to_string()),
        };
        Ok(Self {
            gazetteer: places_file.load_with(directory, Gazetteer::parse)?,
            dbpedia_mapping: dbpedia_file.load_with(directory, parse_mapping)?,
            relation_mapping: relations_file.load_with(directory, parse_mapping)?,
            rules: rules_file.load_with(directory, parse_rules)?,
            slots,
        })
    }
}

impl ConfigFile {
    /// Applies `parse_text` to the file in `directory` if it exists, and else to the built-in text.
    fn load_with<T>(
        self,
        directory: Option<&Path>,
        parse_text: impl Fn(&str) -> Result<T, String>,
    ) -> Result<T, Error> {
        if let Some(path) = directory.map(|directory| directory.join(self.name))
            && path.exists()
        {
            return parse_text(&read_text(&path)?)
                .map_err(|message| Error::invalid_file(&path, message));
        }
        parse_text(self.built_in_text).map_err(|message| {
            Error::invalid_file(Path::new(&format!("the built-in {}", self.name)), message)
        })
    }
}
