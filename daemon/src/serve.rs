//! The daemon's life from listening to exit.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use futures_util::{FutureExt, Stream, stream};
use odek_chat::Gateway;
use odek_proto::{Home, READY, VERSION};
use odek_service::Service;
use odek_service::release::UpgradeSettings;
use odek_settings::{SettingsError, Sources};
use odek_site::Site;
use sd_notify::NotifyState;
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tonic::transport::Server;

use crate::instance::Instance;
use crate::{DaemonError, rpc, supervisor};

/// How long clients get to read their last events once every run has ended.
const FAREWELL: Duration = Duration::from_secs(1);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

const LOOK_PAUSE: Duration = Duration::from_millis(20);

/// The seconds that the steps in flight get on top of the runtime's own grace.
static PATIENCE: AtomicU32 = AtomicU32::new(0);

pub(crate) fn be_patient(seconds: u32) {
    PATIENCE.store(seconds, Ordering::Relaxed);
}

/// Once a stop has begun, each run ends by itself after its step. A later request to stop sets the patience anew.
async fn await_steps(service: &Service) {
    let (begun, patience) = (Instant::now(), || Duration::from_secs(PATIENCE.load(Ordering::Relaxed).into()));
    while service.runtime().active_runs() > 0 && begun.elapsed() < patience() {
        tokio::time::sleep(LOOK_PAUSE).await;
    }
}

/// The sections that `service` does not read itself.
pub(crate) fn check_settings(sources: &mut Sources) -> Result<(), SettingsError> {
    odek_chat::check_settings(sources)
        .and(odek_site::check_settings(sources))
        .and(sources.read::<UpgradeSettings>().map(drop))
}

/// Says whether the daemon is to come back.
pub(crate) async fn serve(home: Home, instance: &Instance, report: bool) -> Result<bool, DaemonError> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    odek_service::protect_shared_home(home.path())?;
    let service = Arc::new(Service::open(home.clone(), check_settings)?);
    let gateway = Gateway::start(Arc::clone(&service));
    let loops = odek_loops::Loops::start(Arc::clone(&service));
    let site = open_site(&service, &gateway, &loops);
    let routes = rpc::routes(&service, &gateway, &loops, &site)?;
    let closing = CancellationToken::new();
    let connections = own_connections(instance.listen(&home)?);
    let server = Server::builder()
        .add_routes(routes)
        .serve_with_incoming_shutdown(connections, closing.clone().cancelled_owned());
    let server = tokio::spawn(server);
    tokio::spawn(Arc::clone(service.scheduler()).serve());
    tokio::spawn(Arc::clone(&service).resume_owned());
    tokio::spawn(Arc::clone(&service).sweep_regularly());
    tokio::spawn(reload_on(signal(SignalKind::hangup())?, Arc::clone(&service), Arc::clone(&gateway)));
    supervisor::tell(NotifyState::Ready);
    tokio::spawn(supervisor::ping());
    if report {
        let _ = writeln!(io::stdout(), "{READY}");
    } else {
        tokio::spawn(log_unusable_keys(Arc::clone(&service)));
    }
    tracing::info!(version = VERSION, pid = std::process::id(), "listening");

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = service.runtime().stop_begun().then(|()| await_steps(&service)) => {}
    }
    tracing::info!("stopping");
    supervisor::tell(NotifyState::Stopping);
    let stopped = service.stop().await;
    gateway.stop().await;
    site.stop().await;
    loops.wind_down().await;
    closing.cancel();
    let _ = tokio::time::timeout(FAREWELL, server).await;
    match stopped {
        Err(error) if !service.is_restarting() => Err(error.into()),
        stopped => {
            stopped.unwrap_or_else(|error| tracing::error!("{error}"));
            Ok(service.is_restarting())
        }
    }
}

fn open_site(service: &Arc<Service>, gateway: &Arc<Gateway>, loops: &Arc<odek_loops::Loops>) -> Arc<Site> {
    let gateway = Arc::clone(gateway);
    let troubles =
        move || gateway.status().iter().flat_map(|bot| bot.troubles(chrono::TimeDelta::zero())).collect();
    Site::start(Arc::clone(service), Arc::clone(loops), Box::new(troubles))
}

/// Runs read their settings anyway, so only the jobs and bots have anything to reload.
async fn reload_on(mut hangup: Signal, service: Arc<Service>, gateway: Arc<Gateway>) {
    while hangup.recv().await.is_some() {
        gateway.refresh();
        service.scheduler().look_again();
    }
}

/// With no client to tell, a broken secret store must still show at the start.
async fn log_unusable_keys(service: Arc<Service>) {
    match service.accounts(service.own_caller(service.home().path(), None)).await {
        Ok((accounts, _)) => accounts.iter().for_each(|account| {
            account
                .fault
                .iter()
                .for_each(|fault| tracing::error!(provider = account.provider, "no usable key: {fault}"));
        }),
        Err(error) => tracing::error!("{error}"),
    }
}

fn own_connections(listener: UnixListener) -> impl Stream<Item = io::Result<UnixStream>> {
    stream::unfold(listener, async |listener| Some((Ok(accept_own(&listener).await), listener)))
}

async fn accept_own(listener: &UnixListener) -> UnixStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) if odek_proto::is_own(&stream) => return stream,
            Ok(_) => tracing::warn!("refused a connection from another user"),
            Err(error) => {
                // Most likely out of descriptors; trying again at once would spin.
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}
