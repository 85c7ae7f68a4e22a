//! Downloads of encoders, from a mock of the Hugging Face hub.
#![cfg(all(unix, feature = "neural"))]

mod fault_injection;
mod mock_hub;
mod sandbox;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use fault_injection::assert_recovers_from_kills;
use mock_hub::{COMMIT, Files, MockHub, Response, WEIGHTS_FILE, create_encoder_files};
use sandbox::{Sandbox, assert_contains};

const MODEL: &str = "some/encoder";
const SHARED_CACHE: &str = ".cache/huggingface/hub";
const SHARD_FILES: [&str; 2] = [
    "model-00001-of-00002.safetensors",
    "model-00002-of-00002.safetensors",
];
const ERROR_PAGE: &str = "<html>Blocked by policy</html>";

/// Creates an `import` command that uses only `hub`, with `home` as its home directory. It
/// resolves the encoder, reads its `config.json`, and then fails on `absent.json`.
fn create_command(home: &Sandbox, hub: &MockHub, encoder: &str) -> Command {
    let mut command =
        home.create_command("import checkpoint --backbone atlop --relations absent.json -o model");
    command
        .args(["--encoder", encoder])
        .env_clear()
        .env("HOME", home.path("."))
        .env("HF_ENDPOINT", &hub.endpoint);
    command
}

#[track_caller]
fn assert_error(command: &mut Command, expected: &str) -> String {
    let stderr = String::from_utf8(command.output().unwrap().stderr).unwrap();
    assert_contains(&stderr, expected);
    stderr
}

/// Returns the standard error of a command that must get past resolving its encoder.
#[track_caller]
fn assert_resolves(command: &mut Command) -> String {
    assert_error(command, "absent.json")
}

fn get_model_directory(home: &Sandbox, cache: &str) -> PathBuf {
    home.path(cache).join("models--some--encoder")
}

fn get_snapshot_directory(home: &Sandbox, cache: &str) -> PathBuf {
    get_model_directory(home, cache)
        .join("snapshots")
        .join(COMMIT)
}

#[track_caller]
fn assert_cached(home: &Sandbox, cache: &str) {
    for (file_name, content) in create_encoder_files("bert") {
        assert!(fs::read(get_snapshot_directory(home, cache).join(file_name)).unwrap() == content);
    }
}

fn write_encoder(directory: &Path) {
    fs::create_dir_all(directory).unwrap();
    for (file_name, content) in create_encoder_files("bert") {
        fs::write(directory.join(file_name), content).unwrap();
    }
}

/// Returns the `Range` header of each request for the content of the weights.
fn take_weights_ranges(hub: &MockHub) -> Vec<String> {
    let requests = hub
        .take_requests()
        .into_iter()
        .filter(|request| request.is_weights_download());
    requests
        .map(|request| request.headers.get("range").cloned().unwrap_or_default())
        .collect()
}

#[test]
fn a_download_goes_to_the_shared_cache_once() {
    let home = Sandbox::new();
    let hub = MockHub::start_without_faults();
    let stderr = assert_resolves(&mut create_command(&home, &hub, MODEL));
    let url = format!("{}/{MODEL}/resolve/main/{WEIGHTS_FILE}", hub.endpoint);
    assert_contains(&stderr, &format!("downloading {url}"));
    assert_cached(&home, SHARED_CACHE);
    let reference = get_model_directory(&home, SHARED_CACHE).join("refs/main");
    assert_eq!(fs::read_to_string(reference).unwrap(), COMMIT);

    hub.take_requests();
    assert_resolves(&mut create_command(&home, &hub, MODEL));
    assert_eq!(hub.take_requests().len(), 0);
}

#[test]
fn environment_variables_select_the_cache() {
    let hub = MockHub::start_without_faults();
    for (variable, cache) in [
        ("DOCRULE_CACHE", "root/encoders"),
        ("HF_HOME", "root/hub"),
        ("HF_HUB_CACHE", "root"),
    ] {
        let home = Sandbox::new();
        assert_resolves(create_command(&home, &hub, MODEL).env(variable, "root"));
        assert_cached(&home, cache);
        assert!(!home.path(".cache").exists());
    }
}

#[test]
fn a_flat_directory_in_the_cache_needs_no_download() {
    let home = Sandbox::new();
    let hub = MockHub::start_without_faults();
    write_encoder(&home.path("root/encoders/some--encoder"));
    assert_resolves(create_command(&home, &hub, MODEL).env("DOCRULE_CACHE", "root"));
    write_encoder(&home.path(".cache/docrule/encoders/some--encoder"));
    assert_resolves(&mut create_command(&home, &hub, MODEL));
    assert_eq!(hub.take_requests().len(), 0);
}

#[test]
fn offline_mode_sends_no_request() {
    let home = Sandbox::new();
    let hub = MockHub::start_without_faults();
    let mut command = create_command(&home, &hub, &format!("{MODEL}@{COMMIT}"));
    assert_error(
        command.env("HF_HUB_OFFLINE", "TRUE"),
        "HF_HUB_OFFLINE is set and the cache",
    );
    write_encoder(&get_snapshot_directory(&home, SHARED_CACHE));
    assert_resolves(&mut command);
    assert_eq!(hub.take_requests().len(), 0);
}

#[test]
fn only_missing_files_are_downloaded() {
    let home = Sandbox::new();
    let hub = MockHub::start_without_faults();
    write_encoder(&get_snapshot_directory(&home, SHARED_CACHE));
    fs::remove_file(get_snapshot_directory(&home, SHARED_CACHE).join("vocab.txt")).unwrap();
    assert_resolves(&mut create_command(&home, &hub, MODEL));
    assert_cached(&home, SHARED_CACHE);
    assert_eq!(take_weights_ranges(&hub).len(), 0);
}

#[test]
fn a_revision_can_be_pinned() {
    let hub = MockHub::start_without_faults();
    for (revision, encoded_revision) in [
        ("v1.0", "v1.0"),
        ("refs/pr/3", "refs%2Fpr%2F3"),
        (COMMIT, COMMIT),
    ] {
        let home = Sandbox::new();
        write_encoder(&home.path(".cache/docrule/encoders/some--encoder"));
        let mut command = create_command(&home, &hub, &format!("{MODEL}@{revision}"));
        assert_resolves(&mut command);
        assert_cached(&home, SHARED_CACHE);
        let prefix = format!("/{MODEL}/resolve/{encoded_revision}/");
        let requests = hub.take_requests();
        assert!(!requests.is_empty());
        assert!(
            requests
                .iter()
                .all(|request| request.path.starts_with(&prefix))
        );
        assert_resolves(command.env("HF_HUB_OFFLINE", "1"));
    }
    let home = Sandbox::new();
    assert_error(
        &mut create_command(&home, &hub, "some/encoder@../x"),
        "not a name on the hub",
    );
}

#[test]
fn the_login_token_follows_a_redirect_within_the_hub_only() {
    let storage = MockHub::start_without_faults();
    let storage_endpoint = storage.endpoint.clone();
    let hub = MockHub::start(create_encoder_files("bert"), move |request, response| {
        if request
            .headers
            .get("authorization")
            .is_none_or(|value| value != "Bearer secret")
        {
            return Response::new(401, "");
        }
        if let Some(suffix) = request.path.strip_prefix("/some/") {
            return Response::redirect(format!("/renamed/{suffix}"));
        }
        if !request.path.ends_with(WEIGHTS_FILE) {
            return response;
        }
        Response::redirect_to_content(format!("{storage_endpoint}/{WEIGHTS_FILE}"), response)
    });
    let home = Sandbox::new();
    assert_error(
        &mut create_command(&home, &hub, MODEL),
        "set HF_TOKEN or run `hf auth login`",
    );

    fs::write(home.path(".cache/huggingface/token"), "secret\n").unwrap();
    assert_resolves(&mut create_command(&home, &hub, MODEL));
    assert_cached(&home, SHARED_CACHE);
    let requests = storage.take_requests();
    assert_eq!(requests.len(), 1);
    assert!(!requests[0].headers.contains_key("authorization"));
}

#[test]
fn a_failed_xet_transfer_continues_over_http() {
    // The mock announces a Xet hash, but has no endpoint for Xet tokens.
    let hub = MockHub::start(create_encoder_files("bert"), |request, response| {
        if !request.path.ends_with(WEIGHTS_FILE) || request.path.starts_with("/storage/") {
            return response;
        }
        let url = format!("http://{}/storage/{WEIGHTS_FILE}", request.headers["host"]);
        let mut redirect = Response::redirect_to_content(url, response);
        redirect.headers.push(("X-Xet-Hash", "a".repeat(64)));
        redirect
    });
    let home = Sandbox::new();
    assert_resolves(&mut create_command(&home, &hub, MODEL));
    assert_cached(&home, SHARED_CACHE);
    assert!(
        hub.take_requests()
            .iter()
            .any(|request| request.path.contains("xet-read-token"))
    );
}

#[test]
fn a_rate_limit_is_retried() {
    // More rejections than `hf-hub` retries by itself.
    let mut rejection_count = 0;
    let hub = MockHub::start(create_encoder_files("bert"), move |request, response| {
        if !request.is_weights_download() || rejection_count == 7 {
            return response;
        }
        rejection_count += 1;
        Response {
            headers: vec![("Retry-After", "1".into())],
            ..Response::new(429, "slow down")
        }
    });
    let home = Sandbox::new();
    assert_resolves(&mut create_command(&home, &hub, MODEL));
    assert_cached(&home, SHARED_CACHE);
}

#[test]
fn a_broken_connection_is_resumed() {
    let hub = MockHub::start(create_encoder_files("bert"), |_, response| Response {
        truncated_length: Some(15_000),
        chunk_delay: Duration::from_millis(2),
        ..response
    });
    let home = Sandbox::new();
    assert_resolves(&mut create_command(&home, &hub, MODEL));
    assert_cached(&home, SHARED_CACHE);
    assert_eq!(
        take_weights_ranges(&hub),
        ["", "bytes=15000-39999", "bytes=30000-39999"]
    );
}

#[test]
fn a_stalled_download_times_out_and_the_next_run_resumes_it() {
    let stalling_hub = MockHub::start(create_encoder_files("bert"), |request, response| {
        if request.headers.contains_key("range") {
            return Response::new(403, "");
        }
        let delay_seconds = if request.is_weights_download() {
            600
        } else {
            0
        };
        Response {
            chunk_delay: Duration::from_secs(delay_seconds),
            ..response
        }
    });
    let home = Sandbox::new();
    let mut command = create_command(&home, &stalling_hub, MODEL);
    assert_error(
        command.env("HF_HUB_DOWNLOAD_TIMEOUT", "5"),
        "model.safetensors: Forbidden",
    );

    let hub = MockHub::start_without_faults();
    assert_resolves(&mut create_command(&home, &hub, MODEL));
    assert_cached(&home, SHARED_CACHE);
    assert_eq!(take_weights_ranges(&hub), ["bytes=1000-39999"]);
}

#[test]
fn a_partly_removed_staging_directory_does_not_block_the_download() {
    let home = Sandbox::new();
    let staging =
        get_model_directory(&home, SHARED_CACHE).join(".incomplete/main--model.safetensors");
    let lock_directory = staging.join(".locks/models--some--encoder");
    fs::create_dir_all(&lock_directory).unwrap();
    fs::write(lock_directory.join("etag.lock"), "").unwrap();
    fs::write(staging.join("size"), "40000").unwrap();

    let hub = MockHub::start_without_faults();
    assert_resolves(&mut create_command(&home, &hub, MODEL));
    assert_cached(&home, SHARED_CACHE);
    assert_eq!(take_weights_ranges(&hub)[0], "bytes=0-39999");
}

#[test]
fn a_server_that_ignores_ranges_still_gives_the_correct_file() {
    let weights = create_encoder_files("bert")[WEIGHTS_FILE].clone();
    let mut truncated_length = Some(15_000);
    let hub = MockHub::start(create_encoder_files("bert"), move |request, response| {
        if !request.is_weights_download() {
            return response;
        }
        let truncated_length = truncated_length.take();
        Response {
            status: 200,
            body: weights.clone(),
            truncated_length,
            ..response
        }
    });
    let home = Sandbox::new();
    assert_resolves(&mut create_command(&home, &hub, MODEL));
    assert_cached(&home, SHARED_CACHE);
}

#[test]
fn corrupt_content_is_never_cached() {
    let same_size_page = " ".repeat(40_000);
    for (file_name, status, body) in [
        (WEIGHTS_FILE, 200, ERROR_PAGE.to_owned()),
        (WEIGHTS_FILE, 403, ERROR_PAGE.to_owned()),
        (WEIGHTS_FILE, 200, same_size_page),
        ("vocab.txt", 200, ERROR_PAGE.to_owned()),
    ] {
        let proxy = MockHub::start(create_encoder_files("bert"), move |request, response| {
            let is_replaced = request.method == "GET" && request.path.ends_with(file_name);
            if is_replaced {
                Response::new(status, &body)
            } else {
                response
            }
        });
        let home = Sandbox::new();
        let cause = if status == 200 {
            "the content does not match"
        } else {
            "Forbidden"
        };
        assert_error(
            &mut create_command(&home, &proxy, MODEL),
            &format!("{file_name}: {cause}"),
        );
        assert!(
            !get_snapshot_directory(&home, SHARED_CACHE)
                .join(file_name)
                .exists()
        );

        assert_resolves(&mut create_command(
            &home,
            &MockHub::start_without_faults(),
            MODEL,
        ));
        assert_cached(&home, SHARED_CACHE);
    }
}

#[test]
fn an_unsupported_model_type_is_rejected_before_any_other_file() {
    let hub = MockHub::start(create_encoder_files("gpt2"), |_, response| response);
    let home = Sandbox::new();
    assert_error(
        &mut create_command(&home, &hub, MODEL),
        "the model type \"gpt2\" is not supported",
    );
    let requests = hub.take_requests();
    assert!(!requests.is_empty());
    assert!(
        requests
            .iter()
            .all(|request| request.path.ends_with("/config.json"))
    );
}

/// Creates the files of an encoder with the two `SHARD_FILES`, and an index that names `shard_names`.
fn create_sharded_files(shard_names: [&str; 2]) -> Files {
    let mut files = create_encoder_files("bert");
    let weights = files.remove(WEIGHTS_FILE).unwrap();
    let shards = weights.chunks(25_000).map(<[u8]>::to_vec);
    files.extend(SHARD_FILES.into_iter().zip(shards));
    let [first, second] = shard_names;
    let index = serde_json::json!({"weight_map": {"a": first, "b": second, "c": first}});
    files.insert("model.safetensors.index.json", index.to_string().into());
    files
}

/// Returns the file names of the `GET` requests for safetensors files since the last call.
fn take_shard_downloads(hub: &MockHub) -> Vec<String> {
    let requests = hub.take_requests().into_iter();
    requests
        .filter(|request| request.method == "GET" && request.path.ends_with(".safetensors"))
        .map(|request| request.path.rsplit('/').next().unwrap().to_owned())
        .collect()
}

#[test]
fn each_shard_is_downloaded_once() {
    let home = Sandbox::new();
    let files = create_sharded_files(SHARD_FILES);
    let mut incomplete_files = files.clone();
    incomplete_files.remove(SHARD_FILES[1]);
    let incomplete_hub = MockHub::start(incomplete_files, |_, response| response);
    let mut command = create_command(&home, &incomplete_hub, MODEL);
    assert_error(&mut command, &format!("it has no {}", SHARD_FILES[1]));
    assert_error(command.env("HF_HUB_OFFLINE", "1"), "does not have it");

    let hub = MockHub::start(files.clone(), |_, response| response);
    assert_resolves(&mut create_command(&home, &hub, MODEL));
    assert_eq!(take_shard_downloads(&hub), SHARD_FILES[1..]);
    let directory = get_snapshot_directory(&home, SHARED_CACHE);
    for (file_name, content) in files {
        assert!(fs::read(directory.join(file_name)).unwrap() == content);
    }
    assert_resolves(&mut create_command(&home, &hub, MODEL));
    assert_eq!(hub.take_requests().len(), 0);
}

#[test]
fn a_shard_outside_the_directory_is_rejected_before_any_shard_is_downloaded() {
    let files = create_sharded_files([SHARD_FILES[0], "../other.safetensors"]);
    let hub = MockHub::start(files, |_, response| response);
    assert_error(
        &mut create_command(&Sandbox::new(), &hub, MODEL),
        "the shard \"../other.safetensors\" of b must be a file in the same directory",
    );
    assert_eq!(take_shard_downloads(&hub).len(), 0);
}

#[test]
#[ignore = "takes a minute"]
fn a_download_recovers_from_fifty_kills() {
    let hub = MockHub::start(create_encoder_files("bert"), |_, response| Response {
        chunk_delay: Duration::from_millis(10),
        ..response
    });
    let home = Sandbox::new();
    let mut command = create_command(&home, &hub, MODEL);
    assert_recovers_from_kills(
        &get_snapshot_directory(&home, SHARED_CACHE),
        &mut command,
        1,
    );
    assert_cached(&home, SHARED_CACHE);
}
