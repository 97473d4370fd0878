//! Reaching the daemon.

use std::fs::File;
use std::io;
use std::sync::OnceLock;
use std::time::Duration;

use hyper_util::rt::TokioIo;
use odek_proto::v1::daemon_client::DaemonClient;
use odek_proto::v1::{Caller, StopRequest};
use odek_proto::{Home, VERSION, VERSION_HEADER};
use tokio::io::Interest;
use tokio::net::UnixStream;
use tonic::metadata::MetadataValue;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Response, Status};

use crate::{CtlError, launch};

const GREETING_TIME: Duration = Duration::from_secs(30);

pub(crate) type Transport = InterceptedService<Channel, fn(Request<()>) -> Result<Request<()>, Status>>;

pub(crate) struct Connection {
    home: Home,
    channel: Channel,
}

pub(crate) fn home() -> Result<Home, CtlError> {
    Home::from_environment().map_err(CtlError::System)
}

static PROFILE: OnceLock<String> = OnceLock::new();

/// For every request from here on.
pub(crate) fn choose_profile(name: String) {
    let _ = PROFILE.set(name);
}

/// This process's directory and environment, for the daemon to act in.
pub(crate) fn caller() -> Result<Caller, CtlError> {
    let directory =
        std::env::current_dir().map_err(CtlError::io("find", "the current directory".as_ref()))?;
    let directory =
        directory.into_os_string().into_string().map_err(|path| CtlError::DirectoryName(path.into()))?;
    let variables =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let profile = PROFILE.get().map(|name| (odek_proto::PROFILE_VARIABLE.into(), name.clone()));
    Ok(Caller { directory, environment: variables.chain(profile).collect() })
}

impl Connection {
    /// Starts the daemon if none answers.
    pub async fn open() -> Result<Self, CtlError> {
        let home = home()?;
        match Self::existing(&home).await? {
            Some(connection) => Ok(connection),
            None => launch::launch(&home).await,
        }
    }

    pub async fn existing(home: &Home) -> Result<Option<Self>, CtlError> {
        let stream = match greeted(home).await {
            Ok(stream) if odek_proto::is_own(&stream) || is_systemds(&stream) => stream,
            Ok(_) => return Err(CtlError::ForeignDaemon(home.path().to_owned())),
            Err(error) if is_absent(&error) => return Ok(None),
            Err(error) => return Err(CtlError::io("reach the daemon in", &home.run_folder())(error)),
        };
        // One connection only: a second would be to another daemon, which knows nothing of this run.
        let mut stream = Some(TokioIo::new(stream));
        let connector = tower::service_fn(move |_| {
            std::future::ready(stream.take().ok_or(io::Error::from(io::ErrorKind::NotConnected)))
        });
        let channel = Endpoint::from_static("http://odekd").connect_with_connector(connector).await.ok();
        Ok(channel.map(|channel| Self { home: home.clone(), channel }))
    }

    pub fn transport(&self) -> Transport {
        InterceptedService::new(self.any_version(), state_version)
    }

    /// For an upgrade, which must talk to the daemon that it replaces.
    pub fn any_version(&self) -> Channel {
        self.channel.clone()
    }

    /// Makes one call. An idle daemon of another version is replaced first.
    pub async fn call<T>(
        &mut self,
        call: impl AsyncFn(Transport) -> Result<Response<T>, Status>,
    ) -> Result<T, CtlError> {
        let mut answer = call(self.transport()).await;
        if let Some(version) = other_version(&answer) {
            if !self.stop(true).await? {
                return Err(CtlError::BusyOtherVersion(version));
            }
            *self = Self::open().await?;
            answer = call(self.transport()).await;
        }
        other_version(&answer)
            .map_or_else(|| Ok(answer?.into_inner()), |version| Err(CtlError::MixedVersions(version)))
    }

    /// Returns once the daemon has exited, or with `false` if it is not idle and had to be.
    pub async fn stop(&self, only_if_idle: bool) -> Result<bool, CtlError> {
        self.stop_as(StopRequest { only_if_idle, ..Default::default() }).await
    }

    pub async fn stop_as(&self, request: StopRequest) -> Result<bool, CtlError> {
        let path = self.home.daemon_lock();
        let lock = File::open(&path).map_err(CtlError::io("open", &path))?;
        let answer = DaemonClient::new(self.transport()).stop(request).await;
        if answer.is_err_and(|status| status.code() == Code::FailedPrecondition) {
            return Ok(false);
        }
        // The connection must stay served meanwhile, or the daemon would wait for its goodbye.
        let exited = tokio::task::spawn_blocking(move || lock.lock_shared()).await;
        exited.map_err(io::Error::other).flatten().map_err(CtlError::io("wait for", &path))?;
        Ok(true)
    }
}

/// A daemon that is dying still takes connections. Only a live one greets, as HTTP/2 has it do, so
/// no request is sent before that: a request that is lost later could not safely be sent again.
async fn greeted(home: &Home) -> io::Result<UnixStream> {
    let socket = home.socket()?;
    let stream = UnixStream::connect(&socket).await?;
    let silent = |_| io::Error::new(io::ErrorKind::TimedOut, "it does not answer; end the odekd process");
    let greeting =
        tokio::time::timeout(GREETING_TIME, stream.ready(Interest::READABLE)).await.map_err(silent)??;
    if greeting.is_read_closed() { Err(io::ErrorKind::ConnectionReset.into()) } else { Ok(stream) }
}

fn is_absent(error: &io::Error) -> bool {
    use io::ErrorKind::{ConnectionRefused, ConnectionReset, NotFound};
    matches!(error.kind(), NotFound | ConnectionRefused | ConnectionReset)
}

fn state_version(mut request: Request<()>) -> Result<Request<()>, Status> {
    request.metadata_mut().insert(VERSION_HEADER, MetadataValue::from_static(VERSION));
    Ok(request)
}

fn other_version<T>(answer: &Result<T, Status>) -> Option<String> {
    Some(answer.as_ref().err()?.metadata().get(VERSION_HEADER)?.to_str().ok()?.to_owned())
}

/// A system unit's socket is opened by process 1, whoever then serves it.
fn is_systemds(stream: &UnixStream) -> bool {
    stream.peer_cred().is_ok_and(|peer| peer.uid() == 0 && peer.pid() == Some(1))
}
