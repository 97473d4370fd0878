//! gRPC handlers: each converts its request, calls the service, and converts the answer.

mod approval;
mod audit;
mod auth;
mod background;
mod config;
mod conversation;
mod convert;
mod daemon;
mod import;
mod journal;
mod knowledge;
mod loops;
mod mcp;
mod memory;
mod model;
mod policy;
mod profile;
mod replay;
mod run;
mod schedule;
mod session;
mod site;
mod skill;
mod spending;
mod subagent;
mod telegram;
mod upkeep;

use std::sync::Arc;
use std::time::Instant;

use futures_util::stream::BoxStream;
use odek_chat::Gateway;
use odek_loops::Loops;
use odek_proto::v1::approvals_server::ApprovalsServer;
use odek_proto::v1::audit_server::AuditServer;
use odek_proto::v1::auth_server::AuthServer;
use odek_proto::v1::background_server::BackgroundServer;
use odek_proto::v1::config_server::ConfigServer;
use odek_proto::v1::conversations_server::ConversationsServer;
use odek_proto::v1::daemon_server::DaemonServer;
use odek_proto::v1::imports_server::ImportsServer;
use odek_proto::v1::journals_server::JournalsServer;
use odek_proto::v1::knowledge_server::KnowledgeServer;
use odek_proto::v1::loops_server::LoopsServer;
use odek_proto::v1::mcp_server::McpServer;
use odek_proto::v1::memory_server::MemoryServer;
use odek_proto::v1::models_server::ModelsServer;
use odek_proto::v1::policy_server::PolicyServer;
use odek_proto::v1::profiles_server::ProfilesServer;
use odek_proto::v1::replays_server::ReplaysServer;
use odek_proto::v1::runs_server::RunsServer;
use odek_proto::v1::schedules_server::SchedulesServer;
use odek_proto::v1::sessions_server::SessionsServer;
use odek_proto::v1::site_server::SiteServer;
use odek_proto::v1::skills_server::SkillsServer;
use odek_proto::v1::spending_server::SpendingServer;
use odek_proto::v1::subagents_server::SubagentsServer;
use odek_proto::v1::telegram_server::TelegramServer;
use odek_proto::v1::upkeep_server::UpkeepServer;
use odek_proto::{DESCRIPTORS, MAX_MESSAGE_BYTES, VERSION, VERSION_HEADER};
use odek_service::Service;
use odek_site::Site;
use tonic::metadata::MetadataValue;
use tonic::service::Routes;
use tonic::service::interceptor::InterceptedService;
use tonic::{Request, Response, Status};

use crate::DaemonError;

type Answer<T> = Result<Response<T>, Status>;
type Streamed<T> = BoxStream<'static, Result<T, Status>>;

#[derive(Clone)]
struct Handlers {
    service: Arc<Service>,
    gateway: Arc<Gateway>,
    loops: Arc<Loops>,
    started: Instant,
}

pub(crate) fn routes(
    service: &Arc<Service>,
    gateway: &Arc<Gateway>,
    loops: &Arc<Loops>,
    site: &Arc<Site>,
) -> Result<Routes, DaemonError> {
    let handlers = Handlers {
        service: Arc::clone(service),
        gateway: Arc::clone(gateway),
        loops: Arc::clone(loops),
        started: Instant::now(),
    };
    let runs = RunsServer::new(handlers.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let policy = PolicyServer::new(handlers.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    Ok(Routes::new(InterceptedService::new(runs, same_version))
        .add_service(SessionsServer::with_interceptor(handlers.clone(), same_version))
        .add_service(InterceptedService::new(policy, same_version))
        .add_service(ConversationsServer::with_interceptor(handlers.clone(), same_version))
        .add_service(SubagentsServer::with_interceptor(handlers.clone(), same_version))
        .add_service(McpServer::with_interceptor(handlers.clone(), same_version))
        .add_service(JournalsServer::with_interceptor(handlers.clone(), same_version))
        .add_service(SkillsServer::with_interceptor(handlers.clone(), same_version))
        .add_service(MemoryServer::with_interceptor(handlers.clone(), same_version))
        .add_service(KnowledgeServer::with_interceptor(handlers.clone(), same_version))
        .add_service(ConfigServer::with_interceptor(handlers.clone(), same_version))
        .add_service(ImportsServer::with_interceptor(handlers.clone(), same_version))
        .add_service(ModelsServer::with_interceptor(handlers.clone(), same_version))
        .add_service(AuthServer::with_interceptor(handlers.clone(), same_version))
        .add_service(SpendingServer::with_interceptor(handlers.clone(), same_version))
        .add_service(ApprovalsServer::with_interceptor(handlers.clone(), same_version))
        .add_service(AuditServer::with_interceptor(handlers.clone(), same_version))
        .add_service(SchedulesServer::with_interceptor(handlers.clone(), same_version))
        .add_service(ProfilesServer::with_interceptor(handlers.clone(), same_version))
        .add_service(UpkeepServer::with_interceptor(handlers.clone(), same_version))
        .add_service(BackgroundServer::with_interceptor(handlers.clone(), same_version))
        .add_service(TelegramServer::with_interceptor(handlers.clone(), same_version))
        .add_service(SiteServer::with_interceptor(site::SiteHandlers(Arc::clone(site)), same_version))
        .add_service(LoopsServer::with_interceptor(handlers.clone(), same_version))
        .add_service(ReplaysServer::with_interceptor(handlers.clone(), same_version))
        .add_service(DaemonServer::new(handlers))
        .add_service(tonic_health::server::health_reporter().1)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?))
}

/// A client that states no version, such as grpcurl, is served.
fn same_version(request: Request<()>) -> Result<Request<()>, Status> {
    if request.metadata().get(VERSION_HEADER).is_none_or(|version| version == VERSION) {
        return Ok(request);
    }
    let mut refusal = Status::failed_precondition(format!("the daemon is version {VERSION}"));
    refusal.metadata_mut().insert(VERSION_HEADER, MetadataValue::from_static(VERSION));
    Err(refusal)
}
