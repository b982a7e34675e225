//! A node's logs from its kubelet, which serves `C:\var\log` through the API server.
//! The host script keeps a copy of its step log there too.

use anyhow::{Context, Result};
use futures::AsyncReadExt;
use http::Request;
use http::header::RANGE;
use kube::Client;
use std::time::Duration;
use winpool_runtime::error::cause;
use winpool_windows::logs::{Log, MAX_LOG_BYTES, MAX_REPLY_BYTES, is_name};

const ANSWER_LIMIT: Duration = Duration::from_secs(30);
const MAX_FOLDERS: usize = 32;

pub async fn logs(client: &Client, node: &str) -> Result<Vec<Log>> {
    let root = format!("/api/v1/nodes/{node}/proxy/logs/");
    let listing = end_of(client, &root).await?.context("the cluster has no such Node, or it serves no logs")?;
    let listing = String::from_utf8_lossy(&listing);
    let folders = listing.split("href=\"").skip(1).filter_map(|link| link.split_once('"')?.0.strip_suffix('/'));
    // The API server rewrites the links to lead through itself.
    let names = folders.filter_map(|folder| folder.rsplit('/').next()).filter(|name| is_name(name));
    let mut logs = Vec::new();
    for name in names.take(MAX_FOLDERS) {
        logs.extend(end_of(client, &format!("{root}{name}/{name}.log")).await?.map(|end| Log::new(name, &end)));
    }
    Ok(logs)
}

async fn end_of(client: &Client, path: &str) -> Result<Option<Vec<u8>>> {
    let request = Request::get(path).header(RANGE, format!("bytes=-{MAX_LOG_BYTES}")).body(vec![])?;
    let reading = async {
        let body = match client.request_stream(request).await {
            // An empty file has no such range.
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 416) => return Ok(None),
            answer => answer.map_err(|error| anyhow::anyhow!(cause(&error)))?,
        };
        let mut bytes = Vec::new();
        std::pin::pin!(body).take(MAX_REPLY_BYTES as u64).read_to_end(&mut bytes).await?;
        Ok(Some(bytes.split_off(bytes.len().saturating_sub(MAX_LOG_BYTES))))
    };
    tokio::time::timeout(ANSWER_LIMIT, reading).await.context("the kubelet gave no answer")?
}

#[cfg(test)]
mod tests {
    use super::*;
    use axum::Router;
    use axum::http::{HeaderMap, StatusCode};
    use axum::routing::get;

    /// As Go's file server answers.
    #[tokio::test]
    async fn each_folders_log_is_read_from_its_end() {
        let root = "/api/v1/nodes/a/proxy/logs/";
        let links = ["kubelet/", "winpool/", &format!("{root}containerd/"), "pods/", "../", "other.log"];
        let listing = format!("<pre>\n{}</pre>\n", links.map(|to| format!("<a href=\"{to}\">{to}</a>\n")).concat());
        let echo = async |headers: HeaderMap| (StatusCode::PARTIAL_CONTENT, headers[RANGE].as_bytes().to_vec());
        let whole = format!("{}\r\nlast\r\n", "x".repeat(MAX_LOG_BYTES));
        let server = Router::new()
            .route(root, get(async || listing))
            .route(&format!("{root}kubelet/kubelet.log"), get(echo))
            .route(&format!("{root}winpool/winpool.log"), get(async || "a step"))
            .route(&format!("{root}containerd/containerd.log"), get(async || whole));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = kube::Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
        tokio::spawn(axum::serve(listener, server).into_future());

        let client = Client::try_from(config).unwrap();
        assert_eq!(
            logs(&client, "a").await.unwrap(),
            [Log::new("kubelet", b"bytes=-1048576"), Log::new("winpool", b"a step"), Log::new("containerd", b"last\n")]
        );
        assert!(logs(&client, "b").await.unwrap_err().to_string().contains("no such Node"));
    }
}
