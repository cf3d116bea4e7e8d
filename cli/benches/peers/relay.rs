//! A TCP relay on loopback that simulates network latency, handshakes included, and counts the bytes that clients send.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio::time::Instant;

use crate::Result;

pub struct Relay {
    pub url: String,
    sent: Arc<AtomicU64>,
    _runtime: Runtime,
}

impl Relay {
    pub fn to(url: &str, round_trip: Duration) -> Result<Relay> {
        let (scheme, target) = url.split_once("://").ok_or(format!("`{url}` is no URL"))?;
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let (listener, sent) = (runtime.block_on(TcpListener::bind("127.0.0.1:0"))?, Arc::<AtomicU64>::default());
        let url = format!("{scheme}://{}", listener.local_addr()?);
        let (target, counter) = (target.to_owned(), sent.clone());
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(connect(client, target.clone(), round_trip, counter.clone()));
            }
        });
        Ok(Relay { url, sent, _runtime: runtime })
    }

    pub fn sent_bytes(&self) -> f64 {
        self.sent.load(Ordering::Relaxed) as f64
    }
}

async fn connect(client: TcpStream, target: String, round_trip: Duration, sent: Arc<AtomicU64>) -> std::io::Result<()> {
    // Simulate the round trip of the TCP handshake, which takes no time on loopback.
    pause_until(Instant::now() + round_trip).await;
    let server = TcpStream::connect(target).await?;
    client.set_nodelay(true).and_then(|()| server.set_nodelay(true))?;
    let ((from_client, to_client), (from_server, to_server)) = (client.into_split(), server.into_split());
    let (one_way, received) = (round_trip / 2, AtomicU64::default());
    tokio::join!(forward(from_client, to_server, one_way, &sent), forward(from_server, to_client, one_way, &received));
    Ok(())
}

async fn forward(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, delay: Duration, count: &AtomicU64) {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    let reading = async move {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer).await {
            count.fetch_add(length as u64, Ordering::Relaxed);
            if sender.send((Instant::now() + delay, buffer[..length].to_vec())).is_err() {
                break;
            }
        }
    };
    let writing = async move {
        while let Some((due, bytes)) = receiver.recv().await {
            pause_until(due).await;
            if to.write_all(&bytes).await.is_err() {
                break;
            }
        }
    };
    tokio::join!(reading, writing);
}

/// Sleeps only if `due` is in the future, since Tokio's timer would round a zero delay up to a millisecond.
async fn pause_until(due: Instant) {
    if due > Instant::now() {
        tokio::time::sleep_until(due).await;
    }
}
