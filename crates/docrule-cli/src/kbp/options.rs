//! The groups of options that several `kbp` commands share.

use std::{io, path::PathBuf};

use anyhow::ensure;
use docrule_cli::{ignore_broken_pipe, print_status};
use docrule_data::write_atomically;
use docrule_kbp::{
    AnswerKey, Inference, MatchingOptions, Policy, Reasoner, Response, RuleWeights, Setup,
    SlotList, merge,
};
use docrule_rules::read_program;

use super::input::{read_mapped_triples, report_header_lines};
use crate::{
    output::{check_output_paths, is_json_lines},
    triples::TriplesOptions,
    warnings::warn_of_unsupported_rules,
};

/// The rules and the background facts from which fills are inferred.
#[derive(clap::Args)]
#[command(next_help_heading = "Inference")]
pub struct ReasonerOptions {
    /// More rules over slots, as from `docrule kbp learn`. Their weights override the written rules'
    #[arg(long, value_name = "FILE")]
    rules: Vec<PathBuf>,
    /// Use only --rules
    #[arg(long, requires = "rules")]
    no_written_rules: bool,
    /// DBpedia's triples, which give the state and the country of a city
    #[arg(long, value_name = "TRIPLES")]
    background: Option<PathBuf>,
    #[command(flatten)]
    triples_options: TriplesOptions,
    /// Infer a place of death even for a person with no evidence of death, as the paper did
    #[arg(long)]
    no_guard: bool,
}

impl ReasonerOptions {
    /// Returns the files that these options name.
    pub fn input_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.rules.iter().chain(&self.background)
    }

    /// Builds a reasoner from `--rules`, the rules of `setup` and `--background`.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be read or parsed, or if a rule is invalid for `setup`.
    pub fn build_reasoner<'a>(&self, setup: &'a Setup) -> anyhow::Result<Reasoner<'a>> {
        let mut clauses = Vec::new();
        for path in &self.rules {
            let (program, skipped_rules) = read_program(path)?;
            warn_of_unsupported_rules(path, &skipped_rules.unsupported, program.clauses.len());
            let unused_count =
                skipped_rules.reverse_count + program.queries.len() + program.evidence.len();
            if unused_count > 0 {
                print_status!(
                    "warning: {}: reverse rules, queries and evidence are not used: {unused_count}",
                    path.display()
                );
            }
            clauses.extend(program.clauses);
        }
        if !self.no_written_rules {
            clauses.extend_from_slice(&setup.rules);
        }
        let mut reasoner = if self.no_guard {
            Reasoner::new_unguarded(setup, clauses)?
        } else {
            Reasoner::new(setup, clauses)?
        };
        if let Some(path) = &self.background {
            let triples = read_mapped_triples(path, &self.triples_options, setup)?;
            reasoner = reasoner.with_background(&triples);
        }
        Ok(reasoner)
    }
}

/// Which inferences are merged into a response, and where the result is written.
#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct MergeOptions {
    /// The output file for the response [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Which inferences to add [default: cautious, but for `fill` without --weights, extractions]
    #[arg(long, value_enum)]
    policy: Option<PolicyArg>,
    /// The cautious policy's weights, from `docrule kbp fit`
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,
    /// Also write the proof of each added fill: as JSON Lines if the name ends in .jsonl, else as text
    #[arg(long, value_name = "FILE")]
    explain: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum PolicyArg {
    /// Those likely to raise F1; none replaces an extraction
    Cautious,
    /// None
    Extractions,
    /// All; one replaces the extraction in a single-valued slot
    PreferInferences,
    /// All; one replaces a less confident extraction in a single-valued slot
    PreferConfidence,
}

impl MergeOptions {
    /// Returns whether `--policy` or `--weights` was given.
    #[cfg(feature = "neural")]
    pub fn has_explicit_policy(&self) -> bool {
        self.policy.is_some() || self.weights.is_some()
    }

    /// Checks `--output` and `--explain` against `input_paths` and `--weights`.
    ///
    /// # Errors
    ///
    /// Fails if an output would overwrite an input or the other output.
    pub fn check_output_paths<'a>(
        &'a self,
        input_paths: impl Iterator<Item = &'a PathBuf>,
    ) -> anyhow::Result<()> {
        check_output_paths(
            input_paths.chain(&self.weights),
            self.output.iter().chain(&self.explain),
        )
    }

    /// Returns the policy of `--policy`, with the weights of `--weights`.
    ///
    /// # Errors
    ///
    /// Fails if the weights cannot be read, or if the policy does not use weights.
    pub fn load_policy(&self) -> anyhow::Result<Policy> {
        let policy = self.policy.unwrap_or(PolicyArg::Cautious);
        ensure!(
            self.weights.is_none() || policy == PolicyArg::Cautious,
            "only the cautious policy uses --weights"
        );
        let weights = self.weights.as_deref().map(RuleWeights::read).transpose()?;
        Ok(match policy {
            PolicyArg::Cautious => Policy::Cautious(weights.unwrap_or_default()),
            PolicyArg::Extractions => Policy::ExtractionsOnly,
            PolicyArg::PreferInferences => Policy::PreferInferences,
            PolicyArg::PreferConfidence => Policy::PreferConfidence,
        })
    }

    /// Merges `inferences` into `response` under `policy`, and writes the result and its proofs.
    ///
    /// # Errors
    ///
    /// Fails if an output cannot be written.
    pub fn write_merged_response(
        &self,
        response: &Response,
        inferences: &[Inference],
        policy: &Policy,
        setup: &Setup,
    ) -> anyhow::Result<()> {
        let merged = merge(response, inferences, policy, setup);
        if let Some(path) = &self.explain {
            let as_json = is_json_lines(path);
            ignore_broken_pipe(write_atomically(path, |writer| {
                for inference in &merged.accepted {
                    if as_json {
                        writeln!(writer, "{}", serde_json::to_string(inference)?)?;
                    } else {
                        writeln!(writer, "{inference}\n")?;
                    }
                }
                Ok(())
            }))?;
        }
        match &self.output {
            Some(path) => write_atomically(path, |writer| merged.response.write_to(writer))?,
            None => merged.response.write_to(&mut io::stdout().lock())?,
        }
        print_status!(
            "to {} extracted fills, added {} of {} inferences, {} of which replace an extraction",
            response.fills().count(),
            merged.accepted.len(),
            inferences.len(),
            merged.replaced_count
        );
        Ok(())
    }
}

/// The assessments that fills are scored against.
#[derive(clap::Args)]
pub struct AssessmentOptions {
    /// LDC's assessments, in 12 columns
    #[arg(long, value_name = "KEY")]
    key: PathBuf,
    /// The slots to score, in lines such as SF13_ENG_001:per:age [default: all]
    #[arg(long, value_name = "FILE")]
    slots: Option<PathBuf>,
    /// Ignore the case of fillers
    #[arg(long = "nocase")]
    ignore_case: bool,
}

impl AssessmentOptions {
    /// Returns the files that these options name.
    pub fn input_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.slots.iter().chain([&self.key])
    }

    /// Reads the answer key. `--nocase` overrides `matching.ignore_case`.
    ///
    /// # Errors
    ///
    /// Fails if the key cannot be read or is invalid.
    pub fn read_key(&self, matching: MatchingOptions, setup: &Setup) -> anyhow::Result<AnswerKey> {
        let matching = MatchingOptions {
            ignore_case: self.ignore_case,
            ..matching
        };
        let key = AnswerKey::read(&self.key, &setup.slots, matching)?;
        report_header_lines(&self.key, &key.skipped_lines);
        Ok(key)
    }

    /// Reads the file of `--slots`. `None` means that every slot is scored.
    ///
    /// # Errors
    ///
    /// Fails if the file cannot be read or is invalid.
    pub fn read_slot_list(&self, setup: &Setup) -> anyhow::Result<Option<SlotList>> {
        let Some(path) = &self.slots else {
            return Ok(None);
        };
        let slot_list = SlotList::read(path, &setup.slots)?;
        report_header_lines(path, &slot_list.skipped_lines);
        Ok(Some(slot_list))
    }
}
