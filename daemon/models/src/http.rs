//! HTTP clients, shared between runs so that connections stay warm.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use odek_settings::Environment;
use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy, Url};

use crate::SetupError;
use crate::error::root_cause;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CERTIFICATES: &str = "SSL_CERT_FILE";
const MAX_CLIENTS: usize = 16;

/// All that a run's environment says about reaching one address.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Route {
    tls: bool,
    proxy: Option<(&'static str, String)>,
    no_proxy: String,
    certificates: Option<String>,
}

#[derive(Default)]
pub(crate) struct Clients(Mutex<HashMap<Route, Client>>);

impl Clients {
    pub fn for_url(&self, url: &Url, environment: &Environment) -> Result<Client, SetupError> {
        let route = Route::to(url, environment);
        let mut clients = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = clients.get(&route) {
            return Ok(client.clone());
        }
        if clients.len() >= MAX_CLIENTS {
            clients.clear();
        }
        let client = route.client(builder())?;
        clients.insert(route, client.clone());
        Ok(client)
    }
}

/// A client of one's own that reaches `url` as this environment says.
pub fn client_with(
    url: &Url,
    environment: &Environment,
    adjust: impl FnOnce(ClientBuilder) -> ClientBuilder,
) -> Result<Client, SetupError> {
    Route::to(url, environment).client(adjust(builder()))
}

/// A redirect could carry the key to another host, so none is followed.
pub(crate) fn builder() -> ClientBuilder {
    Client::builder()
        .user_agent(concat!("odek/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .no_proxy()
        .tls_built_in_root_certs(false)
}

impl Route {
    fn to(url: &Url, environment: &Environment) -> Self {
        let variable = |names: &[&'static str]| {
            names.iter().find_map(|name| Some((*name, environment.get(name)?.to_owned())))
        };
        let secure = url.scheme() == "https";
        let names = if secure { ["https_proxy", "HTTPS_PROXY"] } else { ["http_proxy", "HTTP_PROXY"] };
        let proxy =
            variable(&names).or_else(|| variable(&["all_proxy", "ALL_PROXY"])).filter(|_| !is_loopback(url));
        let tls = secure || proxy.as_ref().is_some_and(|(_, address)| address.starts_with("https:"));
        Self {
            tls,
            proxy,
            no_proxy: variable(&["no_proxy", "NO_PROXY"]).unwrap_or_default().1,
            certificates: environment.get(CERTIFICATES).filter(|_| tls).map(str::to_owned),
        }
    }

    fn client(&self, builder: ClientBuilder) -> Result<Client, SetupError> {
        let refuse = |variable, error: &dyn std::error::Error| SetupError::Network {
            variable,
            cause: root_cause(error),
        };
        // Reading the system's certificates takes longer than a whole run on a local server.
        let mut builder = builder.tls_built_in_root_certs(self.tls);
        if let Some((variable, address)) = &self.proxy {
            let proxy = Proxy::all(address).map_err(|error| refuse(*variable, &error))?;
            builder = builder.proxy(proxy.no_proxy(NoProxy::from_string(&self.no_proxy)));
        }
        if let Some(path) = &self.certificates {
            let bundle = std::fs::read(path).map_err(|error| refuse(CERTIFICATES, &error))?;
            let certificates =
                Certificate::from_pem_bundle(&bundle).map_err(|error| refuse(CERTIFICATES, &error))?;
            builder = certificates.into_iter().fold(builder, ClientBuilder::add_root_certificate);
        }
        builder.build().map_err(|error| refuse("the TLS certificates", &error))
    }
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or("").trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
