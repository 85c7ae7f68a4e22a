//! A small gazetteer of countries, their nationalities and their states.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;

use crate::{names::normalize_words, premise::Premise};

/// The place names of `places.toml`, with their kinds, aliases and background facts.
#[derive(Debug, Clone, Default)]
pub struct Gazetteer {
    /// For each normalized name, its kinds, most likely first.
    kinds_by_name: HashMap<String, Vec<&'static str>>,
    /// For each normalized alias, the normalized canonical name.
    canonical_names: HashMap<String, String>,
    /// For each normalized nationality, the normalized name of its country.
    countries_by_nationality: HashMap<String, String>,
    pub(crate) facts: Vec<Premise>,
}

/// The layout of `places.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GazetteerFile {
    /// Pairs of a country and its nationality.
    #[serde(default)]
    countries: Vec<(String, String)>,
    /// For each canonical name, its aliases.
    #[serde(default)]
    aliases: BTreeMap<String, Vec<String>>,
    /// For each country, its states or provinces.
    #[serde(default)]
    states: BTreeMap<String, Vec<String>>,
}

impl Gazetteer {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let file: GazetteerFile = toml::from_str(text).map_err(|error| error.to_string())?;
        let mut gazetteer = Self::default();
        for (name, aliases) in &file.aliases {
            for alias in aliases {
                gazetteer
                    .canonical_names
                    .insert(normalize_words(alias), normalize_words(name));
            }
        }
        for (country, nationality) in &file.countries {
            gazetteer.add_kind(country, "country");
            gazetteer.add_kind(nationality, "nationality");
            gazetteer
                .countries_by_nationality
                .insert(normalize_words(nationality), normalize_words(country));
            gazetteer.add_fact(country, "gpe:nationality", nationality);
            gazetteer.add_fact(nationality, "gpe:homeland", country);
        }
        for (country, states) in &file.states {
            for state in states {
                gazetteer.add_kind(state, "state");
                gazetteer.add_fact(state, "gpe:country", country);
            }
        }
        Ok(gazetteer)
    }

    fn add_kind(&mut self, name: &str, kind: &'static str) {
        let kinds = self.kinds_by_name.entry(normalize_words(name)).or_default();
        kinds.push(kind);
    }

    fn add_fact(&mut self, subject: &str, relation: &str, object: &str) {
        self.facts
            .push(Premise::new(subject, relation, object, 1.0));
    }

    /// Normalizes `name` and resolves aliases, so that `U.S.` and `united states` give equal
    /// results.
    pub fn canonicalize_name(&self, name: &str) -> String {
        let normalized = normalize_words(name);
        self.canonical_names
            .get(&normalized)
            .cloned()
            .unwrap_or(normalized)
    }

    /// Canonicalizes `filler` as a name, and replaces a nationality with its country, because
    /// assessors treat `Russian` and `Russia` as one answer.
    pub fn canonicalize_filler(&self, filler: &str) -> String {
        let name = self.canonicalize_name(filler);
        self.countries_by_nationality
            .get(&name)
            .cloned()
            .unwrap_or(name)
    }

    /// Returns the kinds of the place `name`, most likely first. It is empty for an unknown name.
    pub(crate) fn get_kinds(&self, name: &str) -> &[&'static str] {
        self.kinds_by_name
            .get(&self.canonicalize_name(name))
            .map_or(&[], Vec::as_slice)
    }
}
