//! The site's thread, and its connections.

use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, TcpListener};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

use crate::site::Served;

/// Runs need descriptors too, and a process often has only 1024.
const MOST_CONNECTIONS: usize = 768;
/// For a request's head to arrive, on a new connection or an idle one.
const HEAD_TIME: Duration = Duration::from_secs(15);
const MOST_HEAD_BYTES: usize = 64 << 10;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const LINGER: Duration = Duration::from_secs(2);

pub(crate) struct Listening {
    closing: CancellationToken,
    thread: JoinHandle<()>,
}

/// A connection, as its requests see it.
pub(crate) struct Peer {
    pub address: IpAddr,
    /// It has shown the token, and so is not dropped to make room.
    pub is_known: AtomicBool,
    closing: CancellationToken,
}

impl Listening {
    pub fn start(listener: TcpListener, served: Arc<Served>) -> io::Result<Self> {
        let closing = CancellationToken::new();
        let token = closing.clone();
        let serve = move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let served = runtime.and_then(|runtime| {
                runtime.block_on(token.run_until_cancelled(accept(listener, served))).unwrap_or(Ok(()))
            });
            served.unwrap_or_else(|error| tracing::error!("cannot serve the web UI: {error}"));
        };
        Ok(Self { closing, thread: std::thread::Builder::new().name("site".into()).spawn(serve)? })
    }

    /// Returns once the port is free.
    pub async fn stop(self) {
        self.closing.cancel();
        let _ = tokio::task::spawn_blocking(move || self.thread.join()).await;
    }
}

async fn accept(listener: TcpListener, served: Arc<Served>) -> io::Result<()> {
    let (listener, router) = (tokio::net::TcpListener::from_std(listener)?, crate::gate::router(served));
    let mut peers = VecDeque::new();
    loop {
        match listener.accept().await {
            Ok((stream, from)) if make_room(&mut peers) => {
                let (address, closing) = (from.ip().to_canonical(), CancellationToken::new());
                let peer =
                    Arc::new(Peer { address, is_known: AtomicBool::new(false), closing: closing.clone() });
                peers.push_back(Arc::downgrade(&peer));
                tokio::spawn(closing.run_until_cancelled_owned(converse(stream, peer, router.clone())));
            }
            Ok(_) => {}
            Err(error) => {
                tracing::warn!("cannot accept a connection to the web UI: {error}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

/// The oldest stranger goes, so that connections which send nothing cannot shut the owner out.
fn make_room(peers: &mut VecDeque<Weak<Peer>>) -> bool {
    peers.retain(|peer| peer.strong_count() > 0);
    if peers.len() < MOST_CONNECTIONS {
        return true;
    }
    let is_stranger =
        |peer: &Weak<Peer>| peer.upgrade().is_some_and(|peer| !peer.is_known.load(Ordering::Relaxed));
    let oldest = peers.iter().position(is_stranger).and_then(|at| peers.remove(at)?.upgrade());
    oldest.map(|peer| peer.closing.cancel()).is_some()
}

async fn converse(mut stream: TcpStream, peer: Arc<Peer>, router: Router) {
    let _ = stream.set_nodelay(true);
    let router = TowerToHyperService::new(router);
    let service = service_fn(|mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(Arc::clone(&peer));
        router.call(request)
    });
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME).max_buf_size(MOST_HEAD_BYTES);
    let _ = server.serve_connection(TokioIo::new(&mut stream), service).await;
    // Closing on a body that is still coming would reset the connection before the refusal is read.
    let _ = tokio::time::timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
}
