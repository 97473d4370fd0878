//! What every request passes, in this order: host, origin, credentials, rate, size.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{FromRequestParts, RawPathParams, Request};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, on};
use axum::{Router, middleware};
use bytes::{Bytes, BytesMut};
use futures_util::StreamExt;

use crate::call::{Call, bearer, header};
use crate::credentials::is_same;
use crate::listener::Peer;
use crate::problem::Problem;
use crate::rates::Kind;
use crate::routes::{self, Access, Answer, Route};
use crate::site::Served;

const REFUSALS_PER_MINUTE: u32 = 120;
const BODY_TIME: Duration = Duration::from_secs(60);
/// No script but the site's own runs, none can turn text into markup, and nothing is loaded from elsewhere.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
     base-uri 'none'; form-action 'self'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";
const HEADERS: &[(&str, &str)] = &[
    ("content-security-policy", POLICY),
    ("cache-control", "no-store"),
    ("x-content-type-options", "nosniff"),
    ("x-dns-prefetch-control", "off"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

pub(crate) fn router(served: Arc<Served>) -> Router {
    let mut router = Router::new();
    for route in routes::all() {
        let (path, method) =
            (route.path, MethodFilter::try_from(route.method.clone()).unwrap_or(MethodFilter::GET));
        let (served, route) = (Arc::clone(&served), Arc::new(route));
        router = router.route(path, on(method, move |request| answer(served, route, request)));
    }
    let refuse = |status, message: &'static str| {
        let served = Arc::clone(&served);
        move |request: Request| async move {
            served.admit(&request, Access::Token).err().unwrap_or(Problem::new(status, message))
        }
    };
    router
        .fallback(refuse(StatusCode::NOT_FOUND, "there is no such route; /api/openapi.json lists them"))
        .method_not_allowed_fallback(refuse(
            StatusCode::METHOD_NOT_ALLOWED,
            "this route takes another method",
        ))
        .layer(middleware::map_response(move |response| std::future::ready(served.finish(response))))
}

async fn answer(served: Arc<Served>, route: Arc<Route>, request: Request) -> Answer<Response> {
    let client = served.admit(&request, route.access)?;
    let (mut parts, body) = request.into_parts();
    let segments = RawPathParams::from_request_parts(&mut parts, &()).await.map_err(Problem::invalid)?;
    let call = Call {
        service: Arc::clone(&served.service),
        served: Arc::clone(&served),
        client,
        segments: segments.iter().map(|(_, segment)| segment.to_owned()).collect(),
        query: parts.uri.query().unwrap_or("").to_owned(),
        body: read(body, &parts.headers, route.most_bytes).await?,
        headers: parts.headers,
    };
    let mut response = served.daemon.spawn((route.handler)(call)).await??;
    if response.status() == StatusCode::OK {
        *response.status_mut() = route.status;
    }
    Ok(response)
}

async fn read(body: Body, headers: &HeaderMap, most: usize) -> Answer<Bytes> {
    let too_large = || {
        Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the body is over the limit of {} KiB", most >> 10),
        )
    };
    if header(headers, "content-length").parse().is_ok_and(|stated: u64| stated > most as u64) {
        return Err(too_large());
    }
    let (mut pieces, mut whole) = (body.into_data_stream(), BytesMut::new());
    let reading = async {
        while let Some(piece) = pieces.next().await {
            whole.extend_from_slice(&piece.map_err(Problem::invalid)?);
            if whole.len() > most {
                return Err(too_large());
            }
        }
        Ok(whole.freeze())
    };
    let late = |_| {
        Problem::new(StatusCode::REQUEST_TIMEOUT, format!("the body took over {} s", BODY_TIME.as_secs()))
    };
    tokio::time::timeout(BODY_TIME, reading).await.map_err(late)?
}

impl Served {
    /// Returns the client's address.
    fn admit(&self, request: &Request, access: Access) -> Answer<IpAddr> {
        let (headers, peer) = (request.headers(), request.extensions().get::<Arc<Peer>>());
        let peer = peer.ok_or_else(|| Problem::invalid("the request came from nowhere"))?;
        let client = self.client(peer.address, headers);
        self.check_places(headers)?;
        if access == Access::Token {
            if !self.knows(headers, request.method()) {
                return Err(self.refusal(
                    client,
                    "send the token that `odek serve` prints, as `Authorization: Bearer TOKEN`",
                ));
            }
            peer.is_known.store(true, Ordering::Relaxed);
            self.rates.take(client, Kind::Requests, self.settings.web.requests_per_minute.get())?;
        }
        Ok(client)
    }

    pub fn refusal(&self, client: IpAddr, message: &str) -> Problem {
        let counted = self.rates.take(client, Kind::Refusals, REFUSALS_PER_MINUTE);
        counted.err().unwrap_or_else(|| {
            self.log.write(format_args!("refused client={client}"));
            Problem::new(StatusCode::UNAUTHORIZED, message)
        })
    }

    pub fn knows(&self, headers: &HeaderMap, method: &Method) -> bool {
        // A browser sends its cookie whoever asks. It names the asker in `Origin`, which has been checked.
        let is_own_page = [Method::GET, Method::HEAD].contains(method) || headers.contains_key("origin");
        let cookies = header(headers, "cookie").split(';').filter_map(|pair| pair.trim().split_once('='));
        let mut cookies = cookies.filter(|(name, _)| is_own_page && *name == self.cookie_name());
        is_same(self.token.text(), bearer(headers))
            || cookies.any(|(_, value)| is_same(&self.token.cookie(), value))
    }

    /// Browsers share cookies between ports, and two daemons must not sign each other out.
    pub fn cookie_name(&self) -> String {
        format!("odek_{}", self.addr.port())
    }

    /// Another site can point a name of its own at this address, but it cannot be reached by an address.
    fn check_places(&self, headers: &HeaderMap) -> Answer<()> {
        let (host, hosts) = (header(headers, "host"), &self.settings.web.hosts);
        let authority = host.parse::<Authority>().ok();
        let name = authority.as_ref().map_or("", Authority::host);
        let is_named = |known: &str| [name, host].iter().any(|given| given.eq_ignore_ascii_case(known));
        let is_address = name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        if !is_address
            && !["localhost", &self.host].into_iter().chain(hosts.iter().map(String::as_str)).any(is_named)
        {
            return Err(Problem::new(
                StatusCode::FORBIDDEN,
                "this host name is not known here; add it to web.hosts",
            ));
        }
        let origin = header(headers, "origin").split_once("://").map_or("", |(_, authority)| authority);
        let is_own =
            origin.eq_ignore_ascii_case(host) || hosts.iter().any(|known| known.eq_ignore_ascii_case(origin));
        if headers.contains_key("origin") && !is_own {
            return Err(Problem::new(
                StatusCode::FORBIDDEN,
                "a page of another origin may not call this site",
            ));
        }
        Ok(())
    }

    /// The nearest address that is no trusted proxy's. What stands before it, the client may have made up.
    fn client(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let is_trusted = |address: &IpAddr| self.proxies.iter().any(|network| network.0.contains(address));
        let name = if headers.contains_key("x-forwarded-for") { "x-forwarded-for" } else { "x-real-ip" };
        let lines = headers.get_all(name).into_iter().rev().map(|line| line.to_str().unwrap_or(""));
        let hops = lines.flat_map(|line| line.rsplit(',')).map_while(|hop| hop.trim().parse().ok());
        [peer].into_iter().chain(hops).find(|address| !is_trusted(address)).unwrap_or(peer)
    }

    fn finish(&self, mut response: Response) -> Response {
        self.counters.count(response.status());
        for (name, value) in HEADERS {
            response
                .headers_mut()
                .entry(HeaderName::from_static(name))
                .or_insert(HeaderValue::from_static(value));
        }
        response.into_response()
    }
}
