//! Finds a dataset's files on disk, and downloads the missing ones.

use std::{
    ffi::OsString,
    iter,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use docrule::{Download, Event};
use docrule_cli::progress::ProgressReporter;

use super::{
    card::{DatasetCard, DatasetFile},
    splits::{Dataset, DatasetPaths, Split},
};
use crate::files::resolve_repository_path;

/// The directory of datasets, and the server that has missing files.
#[derive(clap::Args)]
pub struct DatasetSource {
    /// The directory of datasets [default: datasets/ in the repository]
    #[arg(long = "data", env = "DOCRULE_DATA", value_name = "DIR")]
    data_directory: Option<PathBuf>,
    /// The server that missing files are downloaded from
    #[arg(
        long,
        env = "DOCRULE_MIRROR",
        value_name = "URL",
        default_value = "https://raw.githubusercontent.com"
    )]
    mirror: String,
}

impl DatasetSource {
    /// Returns the options that make another `xtask` process use the same source.
    pub fn to_arguments(&self) -> Vec<OsString> {
        let mut arguments = vec!["--mirror".into(), self.mirror.clone().into()];
        if let Some(directory) = &self.data_directory {
            arguments.extend(["--data".into(), directory.into()]);
        }
        arguments
    }

    /// Returns the path of `file`, plain or gzipped, if it is present.
    pub fn find_file(&self, dataset_id: &str, file: &DatasetFile) -> Option<PathBuf> {
        let names: Vec<String> = iter::once(&file.name)
            .chain(&file.aliases)
            .flat_map(|name| [name.clone(), format!("{name}.gz")])
            .collect();
        self.list_directories(dataset_id)
            .iter()
            .flat_map(|directory| names.iter().map(|name| directory.join(name)))
            .find(|path| path.exists())
    }

    /// Reads a dataset, after downloading its missing files.
    ///
    /// With `single_file_role`, only the file of that role is needed, and it is divided 3:1:1 into the splits.
    pub fn load_dataset(
        &self,
        dataset_id: &str,
        card: &DatasetCard,
        single_file_role: Option<&str>,
    ) -> anyhow::Result<Dataset> {
        self.download_missing_files(dataset_id, card, single_file_role)?;
        let find_role = |role: &str| self.find_file(dataset_id, card.files.get(role)?);

        if let Some(role) = single_file_role {
            let mut dataset = Dataset::read(DatasetPaths {
                train: find_role(role),
                ..DatasetPaths::default()
            })?;
            let held_out_count = dataset.get_documents(Split::Train).len() / 5;
            dataset.hold_out_documents(Split::Test, held_out_count)?;
            dataset.hold_out_documents(Split::Dev, held_out_count)?;
            dataset.notes.push(format!(
                "All three splits are parts of the official {role} file."
            ));
            return Ok(dataset);
        }

        let mut dataset = Dataset::read(DatasetPaths {
            train: find_role("train"),
            dev: find_role("dev"),
            test: find_role("test"),
            rules: find_role("rules"),
        })?;
        if let Some(held_out_count) = card.held_out_count
            && find_role("dev").is_none()
        {
            dataset.hold_out_documents(Split::Dev, held_out_count)?;
            dataset.notes.push(format!(
                "The official dev file is absent, so the last {held_out_count} training documents replace it."
            ));
        }
        for (role, file) in &card.files {
            if file.is_optional && find_role(role).is_none() {
                dataset.notes.push(format!(
                    "The optional {role} file, {}, is absent.",
                    file.name
                ));
            }
        }
        Ok(dataset)
    }

    /// Lists the directories that are searched for a dataset's files. Downloads go to the first.
    fn list_directories(&self, dataset_id: &str) -> Vec<PathBuf> {
        let repository_root = resolve_repository_path("datasets");
        let roots = self.data_directory.iter().chain([&repository_root]);
        roots.map(|root| root.join(dataset_id)).collect()
    }

    fn download_missing_files(
        &self,
        dataset_id: &str,
        card: &DatasetCard,
        single_file_role: Option<&str>,
    ) -> anyhow::Result<()> {
        let is_required = |role: &str, file: &DatasetFile| match single_file_role {
            Some(required_role) => role == required_role,
            None => !file.is_optional && (role != "dev" || card.held_out_count.is_none()),
        };
        let missing_files: Vec<&DatasetFile> = card
            .files
            .iter()
            .filter(|(role, file)| {
                is_required(role, file) && self.find_file(dataset_id, file).is_none()
            })
            .map(|(_, file)| file)
            .collect();
        let directory = &self.list_directories(dataset_id)[0];
        for (index, file) in missing_files.iter().enumerate() {
            let Err(error) = self.download_file(file, directory) else {
                continue;
            };
            let mut instructions = String::new();
            for file in &missing_files[index..] {
                let origin = self
                    .build_url(file)
                    .unwrap_or_else(|| format!("the source in datasets/{dataset_id}/README.md"));
                instructions += &format!("\n  {}, from {origin}", file.name);
            }
            bail!(
                "{}: {error}\nTo continue without a download, put these files in {}:{instructions}",
                card.name,
                directory.display()
            );
        }
        Ok(())
    }

    fn download_file(&self, file: &DatasetFile, directory: &Path) -> anyhow::Result<()> {
        let url = self
            .build_url(file)
            .context("it has no public URL to download from")?;
        let download = Download {
            url: &url,
            token: None,
            blob_id: file.blob_id.as_deref(),
        };
        let mut reporter = ProgressReporter::default();
        download.save(&directory.join(&file.name), &mut |progress| {
            reporter.report_event(Event::Download(progress));
        })?;
        Ok(())
    }

    fn build_url(&self, file: &DatasetFile) -> Option<String> {
        let mirror_path = file.mirror_path.as_ref()?;
        Some(format!(
            "{}/{mirror_path}",
            self.mirror.trim_end_matches('/')
        ))
    }
}

#[cfg(test)]
mod tests {
    use std::{
        fs,
        io::{BufRead, BufReader, Write},
        net::TcpListener,
        thread,
    };

    use docrule::sample;
    use docrule_data::{CorpusFormat, write_corpus};

    use super::*;

    /// One request that the mock mirror expects, and its response.
    struct MockResponse {
        file_name: &'static str,
        body: Vec<u8>,
        /// The connection closes this many bytes before the end of the body.
        missing_byte_count: usize,
    }

    /// Answers one request on `listener` with each of `responses`, in order.
    fn serve_responses(listener: TcpListener, responses: Vec<MockResponse>) {
        for response in responses {
            let (mut stream, _) = listener.accept().unwrap();
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            assert_eq!(
                request[0],
                format!("GET /pinned/{} HTTP/1.1", response.file_name)
            );
            let length = response.body.len();
            write!(
                stream,
                "HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n"
            )
            .unwrap();
            stream
                .write_all(&response.body[..length - response.missing_byte_count])
                .unwrap();
        }
    }

    fn count_documents(dataset: &Dataset) -> [usize; 3] {
        Split::ALL.map(|split| dataset.get_documents(split).len())
    }

    #[test]
    fn missing_files_are_downloaded_and_verified() {
        let mirror_directory = tempfile::tempdir().unwrap();
        let data_directory = tempfile::tempdir().unwrap();
        Dataset::generate_sample(mirror_directory.path()).unwrap();
        let read_content = |name: &str| fs::read(mirror_directory.path().join(name)).unwrap();
        let respond_with = |file_name| MockResponse {
            file_name,
            body: read_content(file_name),
            missing_byte_count: 0,
        };
        let mut card = DatasetCard::read("sample").unwrap();
        for (role, name) in [
            ("train", "train.json"),
            ("dev", "dev.json"),
            ("test", "test.json"),
            ("rules", "rules.pl"),
        ] {
            let file = DatasetFile {
                name: name.into(),
                mirror_path: Some(format!("pinned/{name}")),
                blob_id: Some(docrule::compute_blob_id(&read_content(name))),
                ..DatasetFile::default()
            };
            card.files.insert(role.into(), file);
        }
        let load_dataset = |responses: Vec<MockResponse>| {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let source = DatasetSource {
                data_directory: Some(data_directory.path().into()),
                mirror: format!("http://{}", listener.local_addr().unwrap()),
            };
            let server = thread::spawn(move || serve_responses(listener, responses));
            let result = source.load_dataset("toy", &card, None);
            server.join().unwrap();
            result.map_err(|error| error.to_string())
        };
        // The user's own copy of a file is used without a checksum.
        let directory = data_directory.path().join("toy");
        let own_documents = sample::generate(9, 4);
        write_corpus(
            &directory.join("train.json.gz"),
            &own_documents,
            CorpusFormat::Docred,
        )
        .unwrap();

        let wrong_content = MockResponse {
            body: read_content("test.json"),
            ..respond_with("dev.json")
        };
        let error = load_dataset(vec![wrong_content]).err().unwrap();
        assert!(error.contains("checksum"), "{error}");

        let truncated = MockResponse {
            missing_byte_count: 10,
            ..respond_with("dev.json")
        };
        let error = load_dataset(vec![truncated]).err().unwrap();
        let instruction = format!("put these files in {}", directory.display());
        assert!(error.contains(&instruction), "{error}");
        assert!(error.contains("rules.pl, from http://127.0.0.1"), "{error}");
        assert!(!error.contains("train.json"), "{error}");
        assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);

        let responses = ["dev.json", "rules.pl", "test.json"].map(respond_with);
        let dataset = load_dataset(responses.into()).unwrap();
        assert_eq!(count_documents(&dataset), [4, 50, 50]);
        assert_eq!(load_dataset(vec![]).unwrap().gold_rules.rules.len(), 3);
    }

    #[test]
    fn blob_ids_match_git() {
        // `echo 'hello world' | git hash-object --stdin`
        assert_eq!(
            docrule::compute_blob_id(b"hello world\n"),
            "3b18e512dba79e4c8300dd08aeb37f8e728b8dad"
        );
    }

    #[test]
    fn missing_dev_file_is_held_out_and_missing_training_file_is_reported() {
        let data_directory = tempfile::tempdir().unwrap();
        let card = DatasetCard::read("docred").unwrap();
        let source = DatasetSource {
            data_directory: Some(data_directory.path().into()),
            mirror: String::new(),
        };
        let error = source
            .load_dataset("toy", &card, None)
            .err()
            .unwrap()
            .to_string();
        assert!(
            error.contains("train_annotated.json, from the source in"),
            "{error}"
        );
        assert!(!error.contains("dev.json"), "{error}");

        let documents = sample::generate(1, 310);
        let path = data_directory.path().join("toy/train_annotated.json");
        write_corpus(&path, &documents, CorpusFormat::Docred).unwrap();
        let dataset = source.load_dataset("toy", &card, None).unwrap();
        assert_eq!(count_documents(&dataset), [10, 300, 0]);
        assert_eq!(
            dataset.get_documents(Split::Dev)[0].title,
            documents[10].title
        );
        assert_eq!(dataset.notes.len(), 1);

        let dataset = source.load_dataset("toy", &card, Some("train")).unwrap();
        assert_eq!(count_documents(&dataset), [186, 62, 62]);
    }

    /// Writes a corpus of `document_count` documents for each file name, and loads the directory
    /// with the card of `card_id`.
    fn load_files(card_id: &str, files: &[(&str, usize)]) -> anyhow::Result<Dataset> {
        let data_directory = tempfile::tempdir().unwrap();
        for &(name, document_count) in files {
            let path = data_directory.path().join("toy").join(name);
            let documents = sample::generate(1, document_count);
            write_corpus(&path, &documents, CorpusFormat::Docred).unwrap();
        }
        let source = DatasetSource {
            data_directory: Some(data_directory.path().into()),
            mirror: String::new(),
        };
        source.load_dataset("toy", &DatasetCard::read(card_id)?, None)
    }

    #[test]
    fn optional_test_file_is_used_if_present() {
        let files = [
            ("Train.PubTator", 4),
            ("Dev.PubTator", 3),
            ("Test.PubTator", 2),
        ];
        let dataset = load_files("biored", &files).unwrap();
        assert_eq!(count_documents(&dataset), [4, 3, 2]);
        assert!(dataset.notes.is_empty());

        let dataset = load_files("biored", &files[..2]).unwrap();
        assert_eq!(count_documents(&dataset), [4, 3, 0]);
        assert_eq!(
            dataset.notes,
            ["The optional test file, Test.PubTator, is absent."]
        );

        let error = load_files("biored", &files[..1]).err().unwrap().to_string();
        assert!(error.contains("Dev.PubTator"), "{error}");
        assert!(!error.contains("Test.PubTator"), "{error}");
    }

    #[test]
    fn files_are_found_by_name_and_then_by_alias() {
        let files = [
            ("train.json", 4),
            ("train.jsonl", 1),
            ("dev.jsonl", 3),
            ("test.jsonl.gz", 2),
        ];
        assert_eq!(
            count_documents(&load_files("scierc", &files).unwrap()),
            [4, 3, 2]
        );
    }
}
