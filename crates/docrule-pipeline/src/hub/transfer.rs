//! Downloads one file with `hf-hub`, and adds what it lacks: resuming, `Retry-After` and a timeout.

use std::{
    error::Error as _,
    fs::{self, File},
    io::{self, Write},
    iter,
    path::PathBuf,
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread,
    time::{Duration, Instant},
};

use futures_util::TryStreamExt;
use hf_hub::{
    HFClient, HFError, HFRepository, HFResult, RepoTypeModel,
    progress::{DownloadEvent, ProgressEvent, ProgressHandler},
};

use super::{
    environment::get_variable,
    model::HubModel,
    staging::{PartialDownload, Staging},
};
use crate::download::{DownloadObserver, DownloadProgress};

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
/// The number of consecutive attempts that may fail without receiving a new byte.
const MAX_FAILURE_COUNT: u64 = 3;
const MAX_RETRY_AFTER: Duration = Duration::from_mins(5);

#[derive(Debug, thiserror::Error)]
pub(super) enum TransferError {
    #[error("{}", describe_hub_error(.0))]
    Hub(#[from] HFError),
    #[error("no data arrived for {} s; set HF_HUB_DOWNLOAD_TIMEOUT to wait longer", .0.as_secs())]
    Timeout(Duration),
    #[error("the content does not match the hub's checksum; a proxy may have replaced it")]
    Checksum,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Downloads a file into the cache and returns its path, or `None` if the hub has no such file.
/// The caller must hold the lock of `model`.
pub(super) fn download_file(
    model: &HubModel,
    file_name: &str,
    observer: DownloadObserver,
) -> Result<Option<PathBuf>, TransferError> {
    let staging = Staging::new(model, file_name);
    let mut max_downloaded_size = 0;
    let mut failure_count = 0;
    loop {
        let is_resumed = staging.find_partial_download().is_some();
        let error = match run_attempt(model, file_name, &staging, observer) {
            Ok(path) if staging.verify(&path)? => return Ok(Some(staging.publish(&path, model)?)),
            Ok(_) => {
                // The stored part may be of another commit, or the server may ignore `Range`.
                if is_resumed {
                    staging.remove()?;
                }
                TransferError::Checksum
            }
            Err(TransferError::Hub(HFError::EntryNotFound { .. })) => {
                staging.remove()?;
                return Ok(None);
            }
            Err(error) => error,
        };
        let partial = staging.find_partial_download();
        let downloaded_size = partial
            .as_ref()
            .map_or(0, |partial| partial.downloaded_size);
        failure_count = if downloaded_size > max_downloaded_size {
            0
        } else {
            failure_count + 1
        };
        max_downloaded_size = max_downloaded_size.max(downloaded_size);

        let backoff = Duration::from_secs(failure_count);
        let delay = match &error {
            TransferError::Hub(HFError::RateLimited { retry_after, .. }) => {
                Some(retry_after.unwrap_or(backoff)).filter(|&delay| delay <= MAX_RETRY_AFTER)
            }
            TransferError::Hub(HFError::Io(_)) | TransferError::Io(_) => None,
            // Before the content starts, `hf-hub` has already retried what is transient.
            _ => (is_resumed || partial.is_some()).then_some(backoff),
        };
        match delay {
            Some(delay) if failure_count < MAX_FAILURE_COUNT => thread::sleep(delay),
            _ => return Err(error),
        }
    }
}

/// A message from the asynchronous download to the thread that waits for it.
enum Message {
    Progress {
        downloaded_bytes: u64,
        total_bytes: u64,
    },
    Finished(HFResult<PathBuf>),
}

/// Runs one [`DownloadAttempt`] on a runtime of its own, and returns the unverified file in `staging`.
fn run_attempt(
    model: &HubModel,
    file_name: &str,
    staging: &Staging,
    observer: DownloadObserver,
) -> Result<PathBuf, TransferError> {
    let endpoint = get_variable("HF_ENDPOINT").unwrap_or_else(|| DEFAULT_ENDPOINT.into());
    let client = HFClient::builder()
        .endpoint(endpoint)
        .cache_dir(&staging.root)
        .build()?;
    let HubModel {
        repository,
        revision,
        ..
    } = model;
    let url = format!(
        "{}/{repository}/resolve/{revision}/{file_name}",
        client.endpoint()
    );
    let (owner, name) = hf_hub::split_id(repository);
    let (sender, receiver) = mpsc::channel();
    let attempt = DownloadAttempt {
        repository: client.model(owner, name),
        revision: revision.clone(),
        file_name: file_name.to_owned(),
        reporter: ProgressReporter {
            staging: staging.clone(),
            sender: sender.clone(),
        },
    };
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()?;
    runtime.spawn(async move { _ = sender.send(Message::Finished(attempt.run().await)) });

    let timeout = get_variable("HF_HUB_DOWNLOAD_TIMEOUT")
        .and_then(|seconds| seconds.parse().ok())
        .map_or(DEFAULT_TIMEOUT, Duration::from_secs);
    let mut last_downloaded_bytes = 0;
    let mut last_progress_time = Instant::now();
    let result = loop {
        match receiver.recv_timeout(timeout.saturating_sub(last_progress_time.elapsed())) {
            Ok(Message::Progress {
                downloaded_bytes, ..
            }) if downloaded_bytes <= last_downloaded_bytes => {}
            Ok(Message::Progress {
                downloaded_bytes,
                total_bytes,
            }) => {
                observer(DownloadProgress {
                    url: &url,
                    downloaded_bytes,
                    total_bytes: (total_bytes > 0).then_some(total_bytes),
                });
                last_downloaded_bytes = downloaded_bytes;
                last_progress_time = Instant::now();
            }
            Ok(Message::Finished(result)) => break result.map_err(TransferError::from),
            Err(RecvTimeoutError::Timeout) => break Err(TransferError::Timeout(timeout)),
            Err(error @ RecvTimeoutError::Disconnected) => {
                break Err(io::Error::other(error).into());
            }
        }
    };
    // Dropping a runtime blocks, which panics if the caller is asynchronous itself.
    runtime.shutdown_background();
    result
}

struct DownloadAttempt {
    repository: HFRepository<RepoTypeModel>,
    revision: String,
    file_name: String,
    reporter: ProgressReporter,
}

impl DownloadAttempt {
    async fn run(self) -> HFResult<PathBuf> {
        if let Some(partial) = self.reporter.staging.find_partial_download() {
            self.resume(partial).await?;
        }
        // If the blob is complete, this only links it into the snapshot.
        let request = self.repository.download_file().filename(self.file_name);
        request
            .revision(self.revision)
            .progress(self.reporter)
            .send()
            .await
    }

    async fn resume(&self, partial: PartialDownload) -> HFResult<()> {
        let PartialDownload {
            partial_path,
            blob_path,
            mut downloaded_size,
            expected_size,
        } = partial;
        if downloaded_size < expected_size {
            let request = self
                .repository
                .download_file_stream()
                .filename(&self.file_name);
            let request = request
                .revision(&self.revision)
                .range(downloaded_size..expected_size);
            let (_, mut chunks) = request.send().await?;
            // A kill during `Staging::remove` can leave the metadata without this directory.
            partial_path.parent().map_or(Ok(()), fs::create_dir_all)?;
            let mut file = File::options()
                .create(true)
                .append(true)
                .open(&partial_path)?;
            while let Some(chunk) = chunks.try_next().await? {
                file.write_all(&chunk)?;
                downloaded_size += chunk.len() as u64;
                self.reporter.send_progress(downloaded_size, expected_size);
            }
        }
        Ok(fs::rename(partial_path, blob_path)?)
    }
}

struct ProgressReporter {
    staging: Staging,
    sender: Sender<Message>,
}

impl ProgressReporter {
    fn send_progress(&self, downloaded_bytes: u64, total_bytes: u64) {
        // After a timeout there is no receiver.
        _ = self.sender.send(Message::Progress {
            downloaded_bytes,
            total_bytes,
        });
    }
}

impl ProgressHandler for ProgressReporter {
    fn on_progress(&self, event: &ProgressEvent) {
        let ProgressEvent::Download(event) = event else {
            return;
        };
        match event {
            DownloadEvent::Start { total_bytes, .. } => {
                if let Err(error) = self.staging.write_expected_size(*total_bytes) {
                    _ = self.sender.send(Message::Finished(Err(error.into())));
                }
            }
            DownloadEvent::Progress { files } => {
                for file in files {
                    self.send_progress(file.bytes_completed, file.total_bytes);
                }
            }
            DownloadEvent::AggregateProgress {
                bytes_completed,
                total_bytes,
                ..
            } => {
                self.send_progress(*bytes_completed, *total_bytes);
            }
            DownloadEvent::Complete => {}
        }
    }
}

fn describe_hub_error(error: &HFError) -> String {
    match error {
        // The hub also answers 401 for a model that does not exist.
        HFError::AuthRequired { .. } | HFError::Forbidden { .. } => format!(
            "{error}; check the name, and for a private or gated model set HF_TOKEN or run \
             `hf auth login`"
        ),
        _ => match iter::successors(error.source(), |&cause| cause.source())
            .skip(1)
            .last()
        {
            Some(root_cause) => format!("{error}: {root_cause}"),
            None => error.to_string(),
        },
    }
}
