//! The thread that owns the loaded models and serves requests one at a time.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread;

use rayon::ThreadPool;
use tokio::runtime::Handle;

use crate::audio;
use crate::chat::Chat;
use crate::decode::{self, Sampler};
use crate::embedding::{Encoder, Texts};
use crate::error::{Error, Result};
use crate::events::{Client, Outcome};
use crate::fetch;
use crate::gguf::{Gguf, Identity};
use crate::model::{LOADING, Model};
use crate::request::{Request, ToolChoice};
use crate::vocab::Vocab;
use crate::whisper::{Recording, Whisper};

pub struct Job {
    pub task: Task,
    pub client: Client,
}

pub enum Task {
    Reply(Request),
    Transcribe(Recording),
    Embed(Texts),
}

impl Task {
    pub fn model(&self) -> &str {
        match self {
            Self::Reply(request) => &request.model,
            Self::Transcribe(recording) => &recording.model,
            Self::Embed(texts) => &texts.model,
        }
    }
}

/// Must be called inside the runtime, which downloads then use.
pub fn start(cache: PathBuf, threads: ThreadPool) -> mpsc::Sender<Job> {
    let (jobs, queue) = mpsc::channel();
    let mut engine = Engine { cache, runtime: Handle::current(), loaded: None, whisper: None, encoder: None };
    thread::spawn(move || {
        // On one of the pool's own threads, sharing out work needs no hand-over.
        threads.install(move || queue.iter().for_each(|job| engine.serve(&job)));
    });
    jobs
}

struct Engine {
    cache: PathBuf,
    runtime: Handle,
    loaded: Option<Loaded>,
    /// Kept beside the chat model, since a voice note is followed by a reply.
    whisper: Option<Whisper>,
    encoder: Option<Encoder>,
}

impl Engine {
    fn serve(&mut self, job: &Job) {
        // Model files are outside input, and the libraries that read them can panic.
        let result = catch_unwind(AssertUnwindSafe(|| self.answer(job)))
            .unwrap_or_else(|_| Err(Error::damaged(job.task.model(), "reading it failed unexpectedly")));
        if let Err(error) = result {
            eprintln!("odek-local: {error}");
            job.client.fail(&error);
        }
    }

    fn answer(&mut self, Job { task, client }: &Job) -> Result<()> {
        client.still_there()?;
        let outcome = match task {
            Task::Reply(request) => self.reply(request, client)?,
            Task::Transcribe(recording) => self.transcribe(recording, client)?,
            Task::Embed(texts) => self.embed(texts, client)?,
        };
        client.finish(&outcome)
    }

    fn embed(&mut self, texts: &Texts, client: &Client) -> Result<Outcome> {
        let folder = self.runtime.block_on(fetch::locate_encoder(&texts.model, &self.cache, client))?;
        let encoder = self
            .encoder
            .take()
            .filter(|encoder| encoder.folder == folder)
            .map_or_else(|| Encoder::load(folder), Ok)?;
        self.encoder.insert(encoder).answer(texts, client)?;
        Ok(Outcome { complete: true, ..Outcome::default() })
    }

    fn transcribe(&mut self, recording: &Recording, client: &Client) -> Result<Outcome> {
        // A file that cannot be read is refused before any download.
        let samples = audio::decode(&recording.audio)?;
        let folder = self.runtime.block_on(fetch::locate_whisper(&recording.model, &self.cache, client))?;
        let whisper = match self.whisper.take().filter(|whisper| whisper.folder == folder) {
            Some(whisper) => whisper,
            None => Whisper::load(folder, client)?,
        };
        client.text(&self.whisper.insert(whisper).transcribe(&samples, &recording.language, client)?)?;
        Ok(Outcome { complete: true, ..Outcome::default() })
    }

    fn reply(&mut self, request: &Request, client: &Client) -> Result<Outcome> {
        let path = self.runtime.block_on(fetch::locate(&request.model, &self.cache, client))?;
        // Another model is dropped before this one loads, and a panic drops this one.
        let mut loaded = match self.loaded.take().filter(|loaded| loaded.file.is_at(&path)) {
            Some(loaded) => loaded,
            None => Loaded::open(&path, client)?,
        };
        let outcome = loaded.reply(request, client);
        self.loaded = Some(loaded);
        outcome
    }
}

struct Loaded {
    file: Identity,
    chat: Chat,
    vocab: Vocab,
    model: Model,
}

impl Loaded {
    fn open(path: &Path, client: &Client) -> Result<Self> {
        client.progress(LOADING, 0, 1)?;
        let file = Gguf::open(path)?;
        let vocab = Vocab::read(&file)?;
        let chat = Chat::detect(&file, &vocab)?;
        let model = Model::load(&file, client)?;
        Ok(Self { file: file.identity(), chat, vocab, model })
    }

    fn reply(&mut self, request: &Request, client: &Client) -> Result<Outcome> {
        let tools = self.chat.offered(&request.tools);
        let prompt = self.chat.prompt(&request.messages, &tools, &self.vocab, self.model.window())?;
        let grammar = decode::call_grammar(&tools, self.chat.syntax());
        let mut generation = decode::Generation {
            model: &mut self.model,
            vocab: &self.vocab,
            stops: self.chat.stops(),
            sampler: Sampler::new(request.temperature, request.seed),
            max_tokens: request.max_tokens.unwrap_or(usize::MAX),
            client,
        };
        let reply = |choice| decode::Reply::new(grammar.as_ref(), self.chat.syntax(), choice);
        let first = generation.run(&prompt, reply(request.tool_choice))?;
        if request.tool_choice != ToolChoice::Auto || !self.chat.is_stuck(&request.messages, &first.calls) {
            return Ok(first);
        }
        let second = generation.run(&prompt, reply(ToolChoice::None))?;
        Ok(Outcome {
            cached_tokens: first.cached_tokens,
            completion_tokens: first.completion_tokens + second.completion_tokens,
            ..second
        })
    }
}
