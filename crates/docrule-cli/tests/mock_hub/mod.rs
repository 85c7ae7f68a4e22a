//! A Hugging Face hub on the loopback interface, with one model and injectable faults.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use serde_json::json;
use sha2::{Digest, Sha256};

pub const WEIGHTS_FILE: &str = "model.safetensors";
pub const COMMIT: &str = "1111111111111111111111111111111111111111";

pub type Files = BTreeMap<&'static str, Vec<u8>>;

#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    pub path: String,
    /// Header values, by lowercased header name.
    pub headers: BTreeMap<String, String>,
}

impl Request {
    pub fn is_weights_download(&self) -> bool {
        self.method == "GET" && self.path.ends_with(WEIGHTS_FILE)
    }
}

#[derive(Default)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
    /// Sends only this many bytes of `body`, although `Content-Length` announces all.
    pub truncated_length: Option<usize>,
    /// The delay after each kilobyte of `body`.
    pub chunk_delay: Duration,
}

impl Response {
    pub fn new(status: u16, body: &str) -> Self {
        Self {
            status,
            body: body.into(),
            ..Self::default()
        }
    }

    pub fn redirect(location: String) -> Self {
        Self {
            headers: vec![("Location", location)],
            ..Self::new(307, "")
        }
    }

    /// Redirects as the hub does for a large file, with the metadata of `content`.
    pub fn redirect_to_content(location: String, content: Response) -> Self {
        let mut redirect = Self::redirect(location);
        redirect
            .headers
            .push(("X-Linked-Size", content.body.len().to_string()));
        redirect.headers.extend(content.headers);
        redirect
    }
}

pub struct MockHub {
    pub endpoint: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl MockHub {
    /// Serves `files` under any model name and revision. `inject_fault` gets each request with its
    /// correct response, and returns the response to send.
    pub fn start(
        files: Files,
        mut inject_fault: impl FnMut(&Request, Response) -> Response + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<Request>>>::default();
        let request_log = requests.clone();
        thread::spawn(move || {
            for stream in listener.incoming().map(Result::unwrap) {
                let Some(request) = read_request(&stream) else {
                    continue;
                };
                request_log.lock().unwrap().push(request.clone());
                let response = inject_fault(&request, create_response(&files, &request));
                // A write fails if the client was killed.
                thread::spawn(move || _ = write_response(stream, &request, response));
            }
        });
        Self { endpoint, requests }
    }

    pub fn start_without_faults() -> Self {
        Self::start(create_encoder_files("bert"), |_, response| response)
    }

    /// Returns the requests since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

/// Creates the files of an encoder of `model_type`. The weights are arbitrary bytes, because only
/// their transfer is tested.
pub fn create_encoder_files(model_type: &str) -> Files {
    let config = json!({
        "model_type": model_type, "vocab_size": 4, "hidden_size": 4, "num_hidden_layers": 1,
        "num_attention_heads": 1, "intermediate_size": 4, "max_position_embeddings": 16,
        "hidden_act": "gelu",
    });
    Files::from([
        ("config.json", config.to_string().into_bytes()),
        ("vocab.txt", b"[UNK]\n[PAD]\n[CLS]\n[SEP]\n".to_vec()),
        (
            WEIGHTS_FILE,
            (0..40_000).map(|index| (index % 251) as u8).collect(),
        ),
    ])
}

fn read_request(stream: &TcpStream) -> Option<Request> {
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    let request_line = lines.next()?;
    let mut request_fields = request_line.split(' ').map(str::to_owned);
    let headers = lines.map_while(|line| {
        let (name, value) = line.split_once(": ")?;
        Some((name.to_lowercase(), value.to_owned()))
    });
    Some(Request {
        method: request_fields.next()?,
        path: request_fields.next()?,
        headers: headers.collect(),
    })
}

fn create_response(files: &Files, request: &Request) -> Response {
    let file_name = request.path.rsplit('/').next().unwrap();
    let Some(content) = files.get(file_name) else {
        return Response::new(404, "");
    };
    let etag = match file_name {
        WEIGHTS_FILE => Sha256::digest(content)
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect(),
        _ => docrule::compute_blob_id(content),
    };
    let range_start = request.headers.get("range").map(|range| {
        range
            .trim_start_matches("bytes=")
            .split('-')
            .next()
            .unwrap()
            .parse::<usize>()
            .unwrap()
    });
    Response {
        status: if range_start.is_some() { 206 } else { 200 },
        headers: vec![
            ("ETag", format!("\"{etag}\"")),
            ("X-Repo-Commit", COMMIT.to_owned()),
        ],
        body: content[range_start.unwrap_or(0)..].to_vec(),
        ..Response::default()
    }
}

fn write_response(mut stream: TcpStream, request: &Request, response: Response) -> io::Result<()> {
    let Response {
        status,
        headers,
        body,
        truncated_length,
        chunk_delay,
    } = response;
    let mut head = format!("HTTP/1.1 {status} Mock\r\nConnection: close\r\n");
    for (name, value) in headers
        .into_iter()
        .chain([("Content-Length", body.len().to_string())])
    {
        head += &format!("{name}: {value}\r\n");
    }
    stream.write_all(format!("{head}\r\n").as_bytes())?;
    let length = if request.method == "HEAD" {
        0
    } else {
        truncated_length.unwrap_or(body.len())
    };
    for chunk in body[..length.min(body.len())].chunks(1000) {
        stream.write_all(chunk)?;
        thread::sleep(chunk_delay);
    }
    Ok(())
}
