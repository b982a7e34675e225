//! An HTTP proxy that stands in for the route to nodes and pods. Endpoints may not hold a loopback address, so
//! 192.0.2.N leads to the lab's own address that ends in N, and nothing else leads anywhere.

use crate::lab::{self, Endpoint, Lab};
use anyhow::{Context, Result, ensure};
use std::net::SocketAddrV4;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

pub async fn serve(lab: Lab) -> Result<()> {
    let listener = TcpListener::bind(lab.address(lab::ROUTE)).await?;
    loop {
        tokio::spawn(pass(lab.clone(), listener.accept().await?.0));
    }
}

async fn pass(lab: Lab, client: TcpStream) -> Result<()> {
    let (mut client, mut head) = (BufReader::new(client), String::new());
    while !head.ends_with("\r\n\r\n") {
        ensure!(client.read_line(&mut head).await? > 0, "the client has gone");
    }
    let target = head.split(' ').nth(1).and_then(|url| url.trim_start_matches("http://").split('/').next());
    let target: SocketAddrV4 = target.context("no target")?.parse()?;
    let [192, 0, 2, last] = target.ip().octets() else { anyhow::bail!("no route to {target}") };
    let mut server = TcpStream::connect(lab.address(Endpoint::new(last, target.port()))).await?;
    if head.starts_with("CONNECT ") {
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    } else {
        server.write_all(head.as_bytes()).await?;
    }
    Ok(tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)?)
}
