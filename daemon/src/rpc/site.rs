use std::sync::Arc;

use odek_proto::v1::{ClosedSite, Empty, OpenSiteRequest, OpenedSite, site_server};
use odek_site::{Opened, Opening, Site};
use tonic::{Request, Response, Status};

use super::{Answer, convert};

pub(super) struct SiteHandlers(pub Arc<Site>);

#[tonic::async_trait]
impl site_server::Site for SiteHandlers {
    async fn open(&self, request: Request<OpenSiteRequest>) -> Answer<OpenedSite> {
        let OpenSiteRequest { caller, options, addr, trusted_proxies, log_file, new_token } =
            request.into_inner();
        let caller = convert::caller(caller, options)?;
        let opened = self.0.open(Opening { caller, addr, trusted_proxies, log_file, new_token }).await;
        let Opened { url, addr, token, warnings } =
            opened.map_err(|error| Status::invalid_argument(error.to_string()))?;
        Ok(Response::new(OpenedSite { url, addr: addr.to_string(), token, warnings }))
    }

    async fn close(&self, _: Request<Empty>) -> Answer<ClosedSite> {
        Ok(Response::new(ClosedSite { was_open: self.0.stop().await }))
    }
}
