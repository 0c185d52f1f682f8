//! Plain HTTP: asking the service without our client, and standing in for it.

use std::{
    io::{BufRead as _, BufReader, Read as _, Write as _},
    net::{TcpListener, TcpStream},
    thread,
};

use serde_json::Value;

pub struct Reply {
    pub status: u16,
    pub content_type: String,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    /// Checks that this is a problem document of `status`, which names `cause`.
    #[track_caller]
    pub fn is_problem(&self, status: u16, cause: &str) {
        let text = String::from_utf8_lossy(&self.body);
        assert_eq!(
            (self.status, &*self.content_type),
            (status, "application/problem+json"),
            "{text}"
        );
        assert!(
            self.json()["detail"].as_str().unwrap().contains(cause),
            "no {cause:?} in {text}"
        );
    }
}

/// A POST if there is a `body`, else a GET.
pub fn try_request(
    url: &str,
    token: Option<&str>,
    body: Option<&[u8]>,
) -> Result<Reply, ureq::Error> {
    let mut request = ureq::http::Request::builder()
        .uri(url)
        .method(if body.is_some() { "POST" } else { "GET" });
    if let Some(token) = token {
        request = request.header("authorization", format!("Bearer {token}"));
    }
    let agent = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .timeout_global(Some(super::PATIENCE))
        .proxy(None)
        .build()
        .new_agent();
    let mut response = match body {
        Some(body) => agent.run(request.body(body)?),
        None => agent.run(request.body(())?),
    }?;
    let content_type = response.body().mime_type().unwrap_or_default().to_owned();
    Ok(Reply {
        status: response.status().as_u16(),
        content_type,
        body: response.body_mut().read_to_vec()?,
    })
}

pub fn get(url: &str, token: Option<&str>) -> Reply {
    try_request(url, token, None).unwrap()
}

pub fn post(url: &str, body: &[u8]) -> Reply {
    try_request(url, None, Some(body)).unwrap()
}

/// Answers each GET by its target, or with 404, until the tests end. Returns the URL.
pub fn stand_in(answer: impl Fn(&str) -> Option<Vec<u8>> + Send + 'static) -> String {
    serve(move |target, _| answer(target).map_or((404, Vec::new()), |body| (200, body)))
}

/// The same, with a status and a body for each target and request body.
pub fn serve(answer: impl Fn(&str, &[u8]) -> (u16, Vec<u8>) + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let Some((target, body)) = read_request(&stream) else {
                continue;
            };
            let (status, body) = answer(&target, &body);
            let head = format!(
                "HTTP/1.1 {status} \r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
                body.len()
            );
            _ = stream.write_all(&[head.into_bytes(), body].concat());
        }
    });
    url
}

fn read_request(stream: &TcpStream) -> Option<(String, Vec<u8>)> {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let length = head
        .iter()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    Some((head.first()?.split(' ').nth(1)?.into(), body))
}
