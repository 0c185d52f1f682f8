//! A load generator that costs little, as it shares the machine with what it measures.

use std::{
    cell::Cell,
    io,
    rc::Rc,
    time::{Duration, Instant},
};

use tokio::{
    io::{AsyncReadExt as _, AsyncWriteExt as _},
    net::TcpStream,
    task::{JoinSet, LocalSet},
};

pub fn get(path: &str, token: &str) -> Vec<u8> {
    format!("GET {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {token}\r\n\r\n")
        .into_bytes()
}

pub fn post(path: &str, body: &[u8]) -> Vec<u8> {
    let head = format!(
        "POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat()
}

/// Sends `count` of `requests`, in turn, over `connections` that are shared out among `urls`.
/// Every answer must be a 200 that states its length.
pub fn run(urls: &[&str], connections: usize, requests: Vec<Vec<u8>>, count: usize) -> Duration {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()
        .unwrap();
    let (requests, sent) = (Rc::new(requests), Rc::new(Cell::new(0)));
    LocalSet::new().block_on(&runtime, async {
        let mut streams = Vec::new();
        for url in urls.iter().cycle().take(connections) {
            streams.push(
                TcpStream::connect(url.trim_start_matches("http://"))
                    .await
                    .unwrap(),
            );
        }
        let (start, mut tasks) = (Instant::now(), JoinSet::new());
        for mut stream in streams {
            let (requests, sent) = (requests.clone(), sent.clone());
            tasks.spawn_local(async move {
                let mut buffer = Vec::with_capacity(16 << 10);
                while sent.get() < count {
                    let request = &requests[sent.replace(sent.get() + 1) % requests.len()];
                    exchange(&mut stream, request, &mut buffer).await.unwrap();
                }
            });
        }
        tasks.join_all().await;
        start.elapsed()
    })
}

async fn exchange(stream: &mut TcpStream, request: &[u8], buffer: &mut Vec<u8>) -> io::Result<()> {
    stream.write_all(request).await?;
    buffer.clear();
    while whole_length(buffer).is_none_or(|length| buffer.len() < length) {
        assert_ne!(
            stream.read_buf(buffer).await?,
            0,
            "the connection was closed"
        );
    }
    assert!(
        buffer.starts_with(b"HTTP/1.1 200"),
        "{}",
        String::from_utf8_lossy(buffer)
    );
    Ok(())
}

fn whole_length(start: &[u8]) -> Option<usize> {
    let head = start.windows(4).position(|window| window == b"\r\n\r\n")?;
    let mut fields = str::from_utf8(&start[..head])
        .ok()?
        .lines()
        .filter_map(|line| line.split_once(':'));
    let (_, length) = fields
        .find(|(name, _)| name.eq_ignore_ascii_case("content-length"))
        .unwrap();
    Some(head + 4 + length.trim().parse::<usize>().ok()?)
}
