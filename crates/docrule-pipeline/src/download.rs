//! Atomic, verified downloads of single files over HTTP.

use std::{
    io::{self, Read},
    path::Path,
    time::Duration,
};

use sha1::{Digest, Sha1};
use ureq::tls::{RootCerts, TlsConfig};

use crate::error::Error;

/// The timeout for connecting, and for each read.
const TIMEOUT: Duration = Duration::from_secs(120);

/// The number of bytes between two progress reports.
const PROGRESS_INTERVAL_BYTES: u64 = 1 << 20;

/// The progress of one file's download.
#[derive(Clone, Copy, Debug)]
pub struct DownloadProgress<'a> {
    /// The URL of the file.
    pub url: &'a str,
    /// The number of bytes received so far.
    pub downloaded_bytes: u64,
    /// The size of the file, if the server announced it.
    pub total_bytes: Option<u64>,
}

/// A callback that receives [`DownloadProgress`]. `&mut |_| {}` ignores it.
pub type DownloadObserver<'a> = &'a mut dyn FnMut(DownloadProgress);

/// A request for one file.
#[derive(Clone, Copy, Debug)]
pub struct Download<'a> {
    /// The URL of the file.
    pub url: &'a str,
    /// A bearer token for the server.
    pub token: Option<&'a str>,
    /// The expected [Git blob id](compute_blob_id) of the content.
    pub blob_id: Option<&'a str>,
}

impl Download<'_> {
    /// Downloads the file and writes it atomically to `path`.
    ///
    /// # Errors
    /// Fails, without touching `path`, if the request fails, if the content does not have the expected
    /// `blob_id`, or if the file cannot be written.
    pub fn save(self, path: &Path, observer: DownloadObserver) -> Result<(), Error> {
        let create_error = |status, cause| Error::Download {
            url: self.url.to_owned(),
            status,
            cause,
        };
        let content = self.fetch_content(observer).map_err(|error| match error {
            ureq::Error::StatusCode(status) => create_error(Some(status), error.to_string()),
            _ => create_error(None, error.to_string()),
        })?;
        if let Some(expected) = self.blob_id
            && compute_blob_id(&content) != expected
        {
            let cause = format!("its content does not have the checksum {expected}");
            return Err(create_error(None, cause));
        }
        docrule_data::write_atomically(path, |file| file.write_all(&content))?;
        Ok(())
    }

    fn fetch_content(self, observer: DownloadObserver) -> Result<Vec<u8>, ureq::Error> {
        // The system's root certificates include those of a corporate proxy.
        let tls_config = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        let agent = ureq::Agent::config_builder()
            .tls_config(tls_config.build())
            .timeout_connect(Some(TIMEOUT))
            .timeout_per_read(Some(TIMEOUT))
            .build()
            .new_agent();
        let mut request = agent.get(self.url);
        if let Some(token) = self.token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let body = request.call()?.into_body();
        let total_bytes = body.content_length();
        let mut reader = body.into_reader();
        let mut content = Vec::new();
        while io::copy(
            &mut reader.by_ref().take(PROGRESS_INTERVAL_BYTES),
            &mut content,
        )? > 0
        {
            observer(DownloadProgress {
                url: self.url,
                downloaded_bytes: content.len() as u64,
                total_bytes,
            });
        }
        Ok(content)
    }
}

/// Returns the Git blob id of `content` in hexadecimal, as `git hash-object` prints it.
pub fn compute_blob_id(content: &[u8]) -> String {
    let hasher = create_blob_hasher(content.len() as u64);
    encode_hex(&hasher.chain_update(content).finalize())
}

/// Returns a hasher that has consumed Git's header for a blob of `size` bytes.
pub(crate) fn create_blob_hasher(size: u64) -> Sha1 {
    Sha1::new().chain_update(format!("blob {size}\0"))
}

/// Returns `bytes` as lowercase hexadecimal digits.
pub fn encode_hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
