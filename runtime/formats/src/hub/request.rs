//! HTTP requests for one file of the hub.
//!
//! Redirects are followed by hand for two reasons. The hub names the commit and the checksum in the response that
//! redirects to its storage servers, and those servers must not see the token.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use ureq::http::{Method, Request, Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body, Timeout};

use super::address::Address;
use super::failure::Failure;
use super::retry::Backoff;
use super::wait::wait_for;
use super::{Hub, is_hash};

const MAX_REDIRECTS: usize = 10;
/// The entity tag of the data that a redirect leads to.
const LINKED_ETAG: &str = "x-linked-etag";

/// What the hub says about a file at one revision.
pub(super) struct Metadata {
    pub(super) commit: String,
    /// Identifies the contents. For a large file it is their SHA-256.
    pub(super) etag: String,
    pub(super) size: Option<u64>,
}

pub(super) struct Client<'a> {
    pub(super) hub: &'a Hub,
    pub(super) address: &'a Address<'a>,
    agent: Agent,
}

impl<'a> Client<'a> {
    pub(super) fn new(hub: &'a Hub, address: &'a Address) -> Self {
        Self { hub, address, agent: agent(hub) }
    }

    /// Asks with `HEAD`, since some mirrors leave the metadata out of their answer to `GET`.
    pub(super) fn metadata(&self, revision: &str) -> Result<Metadata, Failure> {
        let mut backoff = Backoff::new(self.hub);
        let response = loop {
            match self.request(Method::HEAD, revision, 0) {
                Ok(response) => break response,
                Err(failure) => backoff.wait(failure)?,
            }
        };
        let commit = header(&response, "x-repo-commit").filter(|commit| is_hash(commit));
        let etag = header(&response, LINKED_ETAG).or_else(|| header(&response, "etag"));
        let etag = etag.map(|etag| etag.trim_start_matches("W/").trim_matches('"')).filter(|etag| is_hash(etag));
        let (commit, etag) = commit.zip(etag).ok_or_else(|| protocol("the server does not answer as a hub does"))?;
        let size = header(&response, if response.status().is_success() { "content-length" } else { "x-linked-size" });
        Ok(Metadata { commit: commit.into(), etag: etag.into(), size: size.and_then(|size| size.parse().ok()) })
    }

    /// Makes one attempt, following redirects. An `offset` above 0 asks for only the bytes from there on.
    pub(super) fn request(&self, method: Method, revision: &str, offset: u64) -> Result<Response<Body>, Failure> {
        let mut url = parse_url(&self.address.url(&self.hub.endpoint, revision))?;
        let hub_origin = origin(&url);
        for _ in 0..=MAX_REDIRECTS {
            let mut request = Request::builder().method(&method).uri(&url).header("accept-encoding", "identity");
            if let Some(token) = self.hub.token.as_ref().filter(|_| origin(&url) == hub_origin) {
                request = request.header("authorization", format!("Bearer {token}"));
            }
            if offset > 0 {
                request = request.header("range", format!("bytes={offset}-"));
            }
            let response = self.send(request.body(()).map_err(protocol)?)?;
            let has_metadata = method == Method::HEAD && header(&response, LINKED_ETAG).is_some();
            url = parse_url(&match (response.status().as_u16(), header(&response, "location")) {
                (200 | 206, _) => return Ok(response),
                (300..400, _) if has_metadata => return Ok(response),
                (300..400, Some(path)) if path.starts_with('/') => origin(&url) + path,
                (300..400, Some(elsewhere)) => elsewhere.to_owned(),
                (code, _) => return Err(Failure::Status { code, retry_after: retry_after(&response) }),
            })?;
        }
        Err(protocol("the server keeps redirecting"))
    }

    /// The proxy is chosen for each request, because `NO_PROXY` may cover the hub but not its storage servers.
    fn send(&self, request: Request<()>) -> Result<Response<Body>, Failure> {
        let (proxy, variable) = self.hub.proxies.choose(request.uri())?.unzip();
        let (agent, request) = (self.agent.clone(), self.agent.configure_request(request).proxy(proxy).build());
        wait_for(&self.hub.interrupt, move || agent.run(request))?.map_err(|error| {
            let route = variable.map(|variable| format!(" (through the proxy in {variable})")).unwrap_or_default();
            let reason = format!("{error}{route}");
            if was_connected(&error) { Failure::Broken(reason) } else { Failure::Unreachable(reason) }
        })
    }
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds much faster than aws-lc")]
fn agent(hub: &Hub) -> Agent {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let timeout = Some(hub.timeout);
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .https_only(hub.endpoint.starts_with("https:"))
        .user_agent(concat!("tl/", env!("CARGO_PKG_VERSION")))
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_resolve(timeout)
        .timeout_connect(timeout)
        .timeout_per_read(timeout)
        .timeout_per_write(timeout);
    config.build().into()
}

/// Tells a dropped connection, which is retried, from a missing network, which the user should hear of at once.
fn was_connected(error: &ureq::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    match error {
        ureq::Error::Timeout(stage) => !matches!(stage, Timeout::Resolve | Timeout::Connect),
        ureq::Error::Io(error) => {
            matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof)
        }
        _ => false,
    }
}

/// The seconds in `Retry-After`, or else those until a used-up quota resets, as in `RateLimit: "api";r=0;t=55`.
fn retry_after(response: &Response<Body>) -> Option<Duration> {
    let quota = |key| header(response, "ratelimit")?.split(';').find_map(|field| field.trim().strip_prefix(key));
    let seconds = header(response, "retry-after").and_then(|seconds| seconds.parse().ok());
    seconds.or_else(|| quota("t=").filter(|_| quota("r=") == Some("0"))?.parse().ok()).map(Duration::from_secs)
}

fn parse_url(text: &str) -> Result<Uri, Failure> {
    let url = text.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
    url.ok_or_else(|| protocol(format!("`{text}` is not a web address")))
}

/// The scheme, host and port of `url`.
fn origin(url: &Uri) -> String {
    format!("{}://{}", url.scheme_str().unwrap_or_default(), url.authority().map_or("", |server| server.as_str()))
}

pub(super) fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn protocol(reason: impl ToString) -> Failure {
    Failure::Protocol(reason.to_string())
}
