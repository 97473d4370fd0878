//! The HTTP server, and the worker's life: it ends when idle or when its parent does.

use std::convert::Infallible;
use std::io::{self, Write};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{fs, process, thread};

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{StatusCode, Uri};
use axum::response::sse::{KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use nix::sys::stat::{Mode, umask};
use tokio::sync::watch;

use crate::engine::{self, Job, Task};
use crate::error::{Error, Result};
use crate::events::{self, Client};
use crate::model;
use crate::request::Request;
use crate::whisper::Recording;

const CHAT: &str = "/v1/chat/completions";
/// Takes the audio as its body and `model` and `language` in its query, and answers as `CHAT` does.
const SPEECH: &str = "/v1/speech";
/// Takes a request for embeddings, and answers as `CHAT` does, with their JSON as the text.
const EMBEDDINGS: &str = "/v1/embeddings";
const MAX_BODY_BYTES: usize = 32 << 20;
/// Tells a client that is queued, or waiting for a long tool call, that the worker lives.
const KEEP_ALIVE: Duration = Duration::from_secs(2);

struct Shared {
    jobs: mpsc::Sender<Job>,
    in_flight: watch::Sender<usize>,
}

/// Counts a request as in flight until its response is dropped.
struct InFlight(Arc<Shared>);

impl InFlight {
    fn begin(shared: Arc<Shared>) -> Self {
        shared.in_flight.send_modify(|count| *count += 1);
        Self(shared)
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.in_flight.send_modify(|count| *count -= 1);
    }
}

/// Must be called before the process has a second thread.
pub fn serve(socket: &Path, cache: PathBuf, idle: Duration) -> Result<()> {
    let listener = listen(socket).map_err(Error::file("listen on", socket))?;
    let threads = model::start_threads()?;
    thread::spawn(exit_with_parent);
    let serving = async { run(listener, socket.to_owned(), engine::start(cache, threads), idle).await };
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .and_then(|runtime| runtime.block_on(serving))
        .map_err(Error::file("serve on", socket))
}

fn listen(socket: &Path) -> io::Result<UnixListener> {
    if fs::symlink_metadata(socket).is_ok_and(|found| found.file_type().is_socket()) {
        fs::remove_file(socket)?;
    }
    // A mask leaves no moment at which others could connect, as a later chmod would.
    let usual = umask(Mode::from_bits_truncate(0o177));
    let listener = UnixListener::bind(socket);
    umask(usual);
    listener
}

/// The daemon holds the other end of stdin, so it closes however the daemon ends.
fn exit_with_parent() {
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    process::exit(0);
}

async fn run(
    listener: UnixListener,
    socket: PathBuf,
    jobs: mpsc::Sender<Job>,
    idle: Duration,
) -> io::Result<()> {
    listener.set_nonblocking(true)?;
    let listener = tokio::net::UnixListener::from_std(listener)?;
    let (in_flight, activity) = watch::channel(0);
    let shared = Shared { jobs, in_flight };
    let router = Router::new()
        .route(CHAT, post(complete).fallback(unknown_route))
        .route(EMBEDDINGS, post(embed).fallback(unknown_route))
        .route(SPEECH, post(transcribe).fallback(unknown_route))
        .fallback(unknown_route)
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(Arc::new(shared));
    writeln!(io::stdout(), "ready")?;
    let retire = async move {
        until_idle(activity, idle).await;
        let _ = fs::remove_file(socket);
    };
    axum::serve(listener, router).with_graceful_shutdown(retire).await
}

async fn until_idle(mut in_flight: watch::Receiver<usize>, idle: Duration) {
    while in_flight.wait_for(|count| *count == 0).await.is_ok() {
        if tokio::time::timeout(idle, in_flight.changed()).await.is_err() {
            return;
        }
    }
}

type Body = Result<Bytes, BytesRejection>;

async fn complete(State(shared): State<Arc<Shared>>, body: Body) -> Response {
    enqueue(shared, body, |json| Request::parse(&json).map(Task::Reply))
}

async fn transcribe(State(shared): State<Arc<Shared>>, uri: Uri, body: Body) -> Response {
    enqueue(shared, body, |audio| Recording::parse(uri.query().unwrap_or(""), audio).map(Task::Transcribe))
}

async fn embed(State(shared): State<Arc<Shared>>, body: Body) -> Response {
    enqueue(shared, body, |json| {
        serde_json::from_slice(&json).map(Task::Embed).map_err(|error| Error::Request(error.to_string()))
    })
}

fn enqueue(shared: Arc<Shared>, body: Body, parse: impl FnOnce(Bytes) -> Result<Task>) -> Response {
    let in_flight = InFlight::begin(shared);
    let task = match body.map(parse) {
        Ok(Ok(task)) => task,
        Ok(Err(error)) => return refuse(StatusCode::BAD_REQUEST, &error),
        Err(unread) => return refuse(unread.status(), &Error::Request(unread.body_text())),
    };
    let (client, mut events) = Client::new(task.model());
    if in_flight.0.jobs.send(Job { task, client }).is_err() {
        let error = Error::Inference("its thread has ended".into());
        return refuse(StatusCode::INTERNAL_SERVER_ERROR, &error);
    }
    // A closed connection drops the stream and with it the receiver, which cancels the job.
    let events = stream::poll_fn(move |context| {
        let _held = &in_flight;
        events.poll_recv(context)
    });
    Sse::new(events.map(Ok::<_, Infallible>))
        .keep_alive(KeepAlive::new().interval(KEEP_ALIVE))
        .into_response()
}

async fn unknown_route() -> Response {
    refuse(
        StatusCode::NOT_FOUND,
        &Error::Request(format!("only POST {CHAT}, {SPEECH} and {EMBEDDINGS} are served")),
    )
}

fn refuse(status: StatusCode, error: &Error) -> Response {
    (status, Json(events::error_body(error))).into_response()
}
