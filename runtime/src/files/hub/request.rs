//! Asks the hub for a file.
//!
//! Redirects are followed by hand: the hub names the commit and the data in the response that redirects to its
//! storage servers, and those must not see the token.

use std::io::{self, Read, Write};
use std::sync::Arc;

use ureq::http::{Method, Request, Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::progress::Progress;
use super::{Address, Hub, is_hash};
use crate::interrupt::wait_for;

const MAX_REDIRECTS: usize = 10;
const CHUNK_BYTES: u64 = 1 << 17;
/// The entity tag of the data that a redirect leads to.
const LINKED_ETAG: &str = "x-linked-etag";

type Answer = Response<Body>;

pub(super) enum Failure {
    /// With this HTTP status.
    Refused(u16),
    Network(String),
    Disk(io::Error),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Disk(error)
    }
}

fn network(reason: impl ToString) -> Failure {
    Failure::Network(reason.to_string())
}

/// One version of a file.
pub(super) struct Version {
    pub(super) commit: String,
    /// The name of its data.
    pub(super) etag: String,
    size: Option<u64>,
}

/// Asks about one file.
pub(super) struct Client<'a> {
    hub: &'a Hub,
    address: &'a Address<'a>,
    agent: Agent,
}

impl<'a> Client<'a> {
    pub(super) fn new(hub: &'a Hub, address: &'a Address) -> Self {
        Self { hub, address, agent: agent(hub) }
    }

    /// The version at a branch or commit. Some mirrors tell it only in answer to `HEAD`.
    pub(super) fn version(&self, revision: &str) -> Result<Version, Failure> {
        let response = self.request(Method::HEAD, revision, |response| header(response, LINKED_ETAG).is_some())?;
        let commit = header(&response, "x-repo-commit").filter(|commit| is_hash(commit));
        let etag = header(&response, LINKED_ETAG).or_else(|| header(&response, "etag"));
        let etag = etag.map(|etag| etag.trim_start_matches("W/").trim_matches('"')).filter(|etag| is_hash(etag));
        let (commit, etag) = commit.zip(etag).ok_or_else(|| network("the server does not answer as a hub does"))?;
        let size = header(&response, if response.status().is_success() { "content-length" } else { "x-linked-size" });
        Ok(Version { commit: commit.into(), etag: etag.into(), size: size.and_then(|size| size.parse().ok()) })
    }

    pub(super) fn download(&self, version: &Version, file: &mut impl Write) -> Result<(), Failure> {
        let body = self.request(Method::GET, &version.commit, |_| false)?.into_body();
        let size = version.size.or(body.content_length());
        let mut progress = self.hub.shows_progress.then(|| Progress::new(self.address.file, size));
        let (mut reader, mut received) = (body.into_reader(), 0);
        loop {
            let read = wait_for(move || next_chunk(&mut reader).map(|chunk| (reader, chunk))).map_err(network)?;
            let (rest, chunk) = read.map_err(|error| network(format!("the download broke off: {error}")))?;
            if chunk.is_empty() {
                break;
            }
            file.write_all(&chunk)?;
            (reader, received) = (rest, received + chunk.len() as u64);
            if let Some(progress) = &mut progress {
                progress.show(received);
            }
        }
        match size {
            Some(size) if size != received => Err(network(format!("the server sent {received} bytes of {size}"))),
            _ => Ok(()),
        }
    }

    /// Follows redirects until a request succeeds, or a redirect itself is `enough`.
    fn request(&self, method: Method, revision: &str, enough: fn(&Answer) -> bool) -> Result<Answer, Failure> {
        let Address { owner, model, file } = self.address;
        let mut url = format!("{}/{owner}/{model}/resolve/{revision}/{}", self.hub.endpoint, escaped(file));
        let hub_origin = origin(&self.hub.endpoint)?;
        for _ in 0..=MAX_REDIRECTS {
            let server = origin(&url)?;
            let mut request = Request::builder().method(&method).uri(&url).header("accept-encoding", "identity");
            if let Some(token) = self.hub.token.as_ref().filter(|_| server == hub_origin) {
                request = request.header("authorization", format!("Bearer {token}"));
            }
            let (agent, request) = (self.agent.clone(), request.body(()).map_err(network)?);
            let response = wait_for(move || agent.run(request)).map_err(network)?.map_err(network)?;
            url = match (response.status().as_u16(), header(&response, "location")) {
                (200, _) => return Ok(response),
                (300..400, _) if enough(&response) => return Ok(response),
                (300..400, Some(path)) if path.starts_with('/') => server + path,
                (300..400, Some(elsewhere)) => elsewhere.to_owned(),
                (status, _) => return Err(Failure::Refused(status)),
            };
        }
        Err(network("the server keeps redirecting"))
    }
}

fn next_chunk(reader: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut chunk = Vec::with_capacity(CHUNK_BYTES as usize);
    reader.take(CHUNK_BYTES).read_to_end(&mut chunk).map(|_| chunk)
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
        .proxy(hub.proxy.clone())
        .user_agent(concat!("tl/", env!("CARGO_PKG_VERSION")))
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_resolve(timeout)
        .timeout_connect(timeout)
        .timeout_per_read(timeout)
        .timeout_per_write(timeout);
    config.build().into()
}

/// The scheme, host and port of `url`.
fn origin(url: &str) -> Result<String, Failure> {
    let parts = url.parse::<Uri>().ok().map(Uri::into_parts);
    match parts.and_then(|parts| parts.scheme.zip(parts.authority)) {
        Some((scheme, authority)) => Ok(format!("{scheme}://{authority}")),
        None => Err(network(format!("`{url}` is not a web address"))),
    }
}

fn header<'a>(response: &'a Answer, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn escaped(path: &str) -> String {
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"/._-~".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    path.bytes().map(escape).collect()
}
