//! Progress of downloads and training, on standard error.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use docrule::{DownloadProgress, Epoch, Event, UnfinishedRun};
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};

use crate::{print_status, status::warn_of_shared_documents};

/// The minimum time between progress lines when standard error is not a terminal.
const LOG_INTERVAL: Duration = Duration::from_secs(60);

/// Displays [`Event`]s: as a progress bar with the remaining time on a terminal, and otherwise as
/// periodic log lines.
pub struct ProgressReporter {
    bar: ProgressBar,
    /// The URL of the latest download. A different URL starts a new bar.
    download_url: String,
    /// The number of training steps that were finished before the bar started.
    initial_step_count: usize,
    last_log_time: Instant,
}

impl Default for ProgressReporter {
    fn default() -> Self {
        Self {
            bar: ProgressBar::hidden(),
            download_url: String::new(),
            initial_step_count: 0,
            last_log_time: Instant::now(),
        }
    }
}

impl ProgressReporter {
    /// Updates the progress bar for `event`, or prints a message about it.
    pub fn report_event(&mut self, event: Event) {
        match event {
            Event::Download(download) => self.report_download(download),
            Event::TrainingStarted {
                finished_step_count,
                total_step_count,
                rule_count,
                has_evidence_loss,
            } => {
                self.bar.finish_and_clear();
                report_auxiliary_losses(rule_count, has_evidence_loss);
                if finished_step_count > 0 {
                    print_status!("resuming from step {finished_step_count}");
                }
                self.restart_bar(
                    finished_step_count as u64,
                    total_step_count as u64,
                    "{wide_bar} {msg}",
                );
                self.initial_step_count = finished_step_count;
            }
            Event::StepsFinished {
                finished_step_count,
                epoch_number,
                mean_loss,
            } => {
                let total_step_count = self.bar.length().unwrap_or(0) as usize;
                let remaining_time =
                    self.estimate_remaining_time(finished_step_count, total_step_count);
                let line = format!(
                    "epoch {epoch_number}, step {finished_step_count} of {total_step_count}, \
                     loss {mean_loss:.4}, {remaining_time} left"
                );
                self.log_periodically(&line);
                self.bar.set_message(line);
                self.bar.set_position(finished_step_count as u64);
            }
            Event::EpochFinished { epoch, is_best } => {
                self.print_above_bar(&format_epoch(epoch, is_best));
            }
            Event::FittingStarted(file_name) => {
                self.print_above_bar(&format!("fitting {file_name}"));
            }
            Event::FusionFitted { f1, is_enabled } => {
                let suffix = if is_enabled {
                    ""
                } else {
                    ", no gain, so it is disabled"
                };
                self.print_above_bar(&format!("fusion has a dev F1 of {:.2}{suffix}", 100.0 * f1));
            }
            Event::RefinerFitted(report) => self.bar.suspend(|| {
                print_status!("the refiner has {report}");
                warn_of_shared_documents(report);
            }),
            Event::RefinerSkipped(cause) => {
                self.print_above_bar(&format!("warning: the model has no refiner: {cause}"));
            }
            Event::MentionDetectorProgress {
                finished_step_count: 0,
                total_step_count,
            } => {
                self.restart_bar(0, total_step_count as u64, "{wide_bar} {eta} left");
                self.print_above_bar("training the mention detector and the coreference model");
            }
            Event::MentionDetectorProgress {
                finished_step_count,
                total_step_count,
            } => {
                self.bar.set_position(finished_step_count as u64);
                let percentage = 100 * finished_step_count / total_step_count;
                self.log_periodically(&format!("mention detector: {percentage}% trained"));
            }
            Event::MentionDetectorFitted(scores) => {
                self.bar.finish_and_clear();
                print_status!(
                    "on dev, mentions have an F1 of {:.2}, or {:.2} with their types, and \
                     coreference {:.2}",
                    100.0 * scores.mentions.f1,
                    100.0 * scores.typed_mentions.f1,
                    100.0 * scores.coreference.f1
                );
            }
        }
    }

    /// Updates the progress bar for `download`, and prints its URL when the download starts.
    pub fn report_download(&mut self, download: DownloadProgress) {
        if self.download_url != download.url {
            self.restart_bar(
                0,
                download.total_bytes.unwrap_or(0),
                "{wide_bar} {bytes}/{total_bytes}, {eta} left",
            );
            print_status!("downloading {}", download.url);
            download.url.clone_into(&mut self.download_url);
        }
        self.bar.set_position(download.downloaded_bytes);
    }

    /// Extrapolates from the mean step duration since the bar started. Document lengths vary so
    /// much that this is more stable than the bar's own estimate.
    fn estimate_remaining_time(
        &self,
        finished_step_count: usize,
        total_step_count: usize,
    ) -> HumanDuration {
        let remaining_step_count = total_step_count - finished_step_count;
        let timed_step_count = finished_step_count - self.initial_step_count;
        let ratio = remaining_step_count as f64 / timed_step_count as f64;
        HumanDuration(self.bar.elapsed().mul_f64(ratio))
    }

    fn print_above_bar(&self, message: &str) {
        self.bar.suspend(|| print_status!("{message}"));
    }

    /// Prints `line` if the bar is hidden and [`LOG_INTERVAL`] has elapsed since the last line.
    fn log_periodically(&mut self, line: &str) {
        if self.bar.is_hidden() && self.last_log_time.elapsed() > LOG_INTERVAL {
            print_status!("{line}");
            self.last_log_time = Instant::now();
        }
    }

    fn restart_bar(&mut self, position: u64, length: u64, template: &str) {
        self.bar.finish_and_clear();
        let style = ProgressStyle::with_template(template).expect("the templates are constants");
        self.bar = ProgressBar::new(length)
            .with_style(style)
            .with_position(position);
    }
}

/// Reports the state of the rule loss and the evidence loss. A parameter is `None` if the recipe
/// does not use that loss.
fn report_auxiliary_losses(rule_count: Option<usize>, has_evidence_loss: Option<bool>) {
    match rule_count {
        Some(0) => print_status!("warning: no rule was found, so the rule loss has no effect"),
        Some(count) => print_status!("the rule loss has {count} rules"),
        None => {}
    }
    if has_evidence_loss == Some(false) {
        print_status!(
            "note: DREEAM trains without its evidence loss, because no label has evidence \
             sentences or the weight of the loss is 0"
        );
    }
}

/// Warns that the model in `model_directory` is from `unfinished_run`, if that is not `None`.
pub fn warn_of_unfinished_run(model_directory: &Path, unfinished_run: Option<UnfinishedRun>) {
    if let Some(unfinished_run) = unfinished_run {
        print_status!(
            "warning: {}: {unfinished_run}. Its results are not those of the finished model. If \
             the run has stopped, repeat its `docrule train` command with --resume",
            model_directory.display()
        );
    }
}

/// Formats the losses, duration and dev F1 of `epoch` as one line, which ends in "(best)" if
/// `is_best` is true.
pub fn format_epoch(epoch: &Epoch, is_best: bool) -> String {
    let mut line = format!("epoch {:>2}: loss {:.4}", epoch.number, epoch.loss);
    for (name, loss) in [("rule", epoch.rule_loss), ("evidence", epoch.evidence_loss)] {
        if loss > 0.0 {
            line += &format!(", {name} loss {loss:.3}");
        }
    }
    let suffix = if is_best { " (best)" } else { "" };
    format!(
        "{line}, {:.1} s, dev F1 {:.2}{suffix}",
        epoch.seconds,
        100.0 * epoch.dev_scores.f1
    )
}
