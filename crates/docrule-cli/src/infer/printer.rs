//! Streams the answers of `docrule infer` to standard output, as a table or as JSON.

use std::io::{self, BufWriter, StdoutLock, Write};

use docrule_blp::{Answer, InferenceMethod, Proof};
use docrule_cli::print_status;
use docrule_data::sanitize_for_display;
use serde::Serialize;

use super::args::InferArgs;

/// Prints answers, and collects statistics about the sampled ones. With `--output`, the answers go
/// to a file of predictions instead, and it only collects the statistics.
pub struct AnswerPrinter<'a> {
    args: &'a InferArgs,
    stdout: BufWriter<StdoutLock<'static>>,
    answer_count: usize,
    sampled_count: usize,
    has_importance_sampling: bool,
    max_error_bound: f64,
}

/// One element of the JSON array that `--json` prints.
#[derive(Serialize)]
struct AnswerRecord<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<&'a str>,
    atom: String,
    probability: f64,
    #[serde(rename = "exact")]
    is_exact: bool,
    #[serde(rename = "error")]
    error_bound: f64,
    method: InferenceMethod,
    #[serde(skip_serializing_if = "Option::is_none")]
    proofs: Option<&'a [Proof]>,
}

impl<'a> AnswerPrinter<'a> {
    /// Creates a printer for the output format of `args`, and locks standard output.
    pub fn new(args: &'a InferArgs) -> Self {
        Self {
            args,
            stdout: BufWriter::new(io::stdout().lock()),
            answer_count: 0,
            sampled_count: 0,
            has_importance_sampling: false,
            max_error_bound: 0.0,
        }
    }

    /// Returns the number of answers so far.
    pub fn answer_count(&self) -> usize {
        self.answer_count
    }

    /// Prints all `answers` of the document `title`, or of the whole program if `title` is `None`.
    ///
    /// # Errors
    ///
    /// Fails if standard output cannot be written.
    pub fn print_answers(&mut self, title: Option<&str>, answers: &[Answer]) -> anyhow::Result<()> {
        if let Some(title) = title
            && self.is_table()
            && !answers.is_empty()
        {
            writeln!(self.stdout, "{}", sanitize_for_display(title))?;
        }
        for answer in answers {
            if self.args.json {
                self.print_json_record(title, answer)?;
            } else if self.is_table() {
                self.print_table_row(answer)?;
            }
            self.answer_count += 1;
            if answer.method != InferenceMethod::Exact {
                self.sampled_count += 1;
                self.has_importance_sampling |=
                    answer.method == InferenceMethod::ImportanceSampling;
                self.max_error_bound = self.max_error_bound.max(answer.error_bound);
            }
        }
        Ok(())
    }

    /// Closes the JSON array, flushes standard output, and reports the accuracy of sampled answers.
    ///
    /// # Errors
    ///
    /// Fails if standard output cannot be written.
    pub fn finish(mut self) -> io::Result<()> {
        if self.args.json {
            let opening_bracket = if self.answer_count == 0 { "[" } else { "" };
            writeln!(self.stdout, "{opening_bracket}\n]")?;
        }
        self.stdout.flush()?;
        if self.is_table() && self.answer_count == 0 {
            print_status!("note: no instance of the queries can be derived");
        }
        if self.sampled_count > 0 {
            self.report_sampling_accuracy();
        }
        Ok(())
    }

    fn is_table(&self) -> bool {
        !self.args.json && self.args.output.is_none()
    }

    fn print_json_record(&mut self, title: Option<&str>, answer: &Answer) -> anyhow::Result<()> {
        let separator = if self.answer_count == 0 { "[" } else { "," };
        writeln!(self.stdout, "{separator}")?;
        let record = AnswerRecord {
            title,
            atom: answer.atom.to_string(),
            probability: answer.probability,
            is_exact: answer.method == InferenceMethod::Exact,
            error_bound: answer.error_bound,
            method: answer.method,
            proofs: self.args.explain.then_some(&answer.proofs),
        };
        Ok(serde_json::to_writer(&mut self.stdout, &record)?)
    }

    fn print_table_row(&mut self, answer: &Answer) -> io::Result<()> {
        let stdout = &mut self.stdout;
        let percentage = format_percentage(answer.probability);
        let error_bound = match answer.method {
            InferenceMethod::Exact => "exact".to_owned(),
            _ => format!("±{:.2}", 100.0 * answer.error_bound),
        };
        writeln!(stdout, "{percentage:>9}  {error_bound:<6}  {}", answer.atom)?;
        for (rank, proof) in (1..).zip(&answer.proofs) {
            writeln!(
                stdout,
                "    proof {rank}, {}",
                format_percentage(proof.probability)
            )?;
            for line in proof.to_string().lines() {
                writeln!(stdout, "      {line}")?;
            }
        }
        if self.args.explain && answer.proofs.is_empty() && answer.probability > 0.0 {
            writeln!(stdout, "    no proof found that is short enough to show")?;
        }
        Ok(())
    }

    fn report_sampling_accuracy(&self) {
        let options = &self.args.accuracy_options;
        print_status!(
            "note: {} of {} probabilities are sampled, to ±{:.2} points with {}% confidence \
             (seed {})",
            self.sampled_count,
            self.answer_count,
            100.0 * self.max_error_bound,
            (100.0 * options.confidence) as f32,
            options.seed
        );
        if self.has_importance_sampling {
            print_status!(
                "note: the evidence is improbable, so importance sampling was used and the error \
                 bounds are estimates"
            );
        }
        if self.max_error_bound > options.max_error {
            print_status!(
                "warning: sampling stopped before reaching --error; raise --sampling-steps"
            );
        }
    }
}

/// Formats `probability` as a percentage, in scientific notation if it is positive but would
/// round to 0.00%.
fn format_percentage(probability: f64) -> String {
    let percentage = 100.0 * probability;
    if percentage > 0.0 && percentage < 0.005 {
        format!("{percentage:.1e}%")
    } else {
        format!("{percentage:.2}%")
    }
}
