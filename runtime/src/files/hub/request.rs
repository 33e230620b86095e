//! Asks the hub for a file.
//!
//! Redirects are followed by hand: the hub names the commit and the data in the response that redirects to its
//! storage servers, and those must not see the token.

use std::io::{self, Read, Write};
use std::sync::Arc;

use ureq::http::{Response, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::progress::Progress;
use super::{Address, Hub, is_hash};

const MOST_REDIRECTS: usize = 10;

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

/// A response whose data is still to be read.
pub(super) struct Download {
    pub(super) commit: String,
    pub(super) etag: String,
    pub(super) size: Option<u64>,
    body: Body,
}

impl Download {
    pub(super) fn start(hub: &Hub, address: &Address, revision: &str) -> Result<Self, Failure> {
        let Address { owner, model, file } = address;
        let url = format!("{}/{owner}/{model}/resolve/{revision}/{}", hub.endpoint, escaped(file));
        let (redirects, last) = follow(hub, url)?;
        let first = |name| redirects.iter().chain([&last]).find_map(|response| header(response, name));
        let commit = first("x-repo-commit").filter(|commit| is_hash(commit));
        let etag = first("x-linked-etag").or_else(|| header(&last, "etag"));
        let etag = etag.map(|etag| etag.trim_start_matches("W/").trim_matches('"')).filter(|etag| is_hash(etag));
        let (commit, etag) = commit.zip(etag).ok_or_else(|| network("the server does not answer as a hub does"))?;
        let size = first("x-linked-size").and_then(|size| size.parse().ok()).or(last.body().content_length());
        Ok(Self { commit: commit.into(), etag: etag.into(), size, body: last.into_body() })
    }

    pub(super) fn copy_to(
        &mut self,
        file: &mut impl Write,
        mut progress: Option<&mut Progress>,
    ) -> Result<(), Failure> {
        let mut reader = self.body.as_reader();
        let mut buffer = vec![0; 1 << 18];
        let mut received = 0;
        loop {
            let count =
                reader.read(&mut buffer).map_err(|error| network(format!("the download broke off: {error}")))?;
            if count == 0 {
                break;
            }
            file.write_all(&buffer[..count])?;
            received += count as u64;
            if let Some(progress) = &mut progress {
                progress.show(received);
            }
        }
        match self.size {
            Some(size) if size != received => Err(network(format!("the server sent {received} bytes of {size}"))),
            _ => Ok(()),
        }
    }
}

/// The redirects that `url` leads through, and the successful response at their end.
fn follow(hub: &Hub, mut url: String) -> Result<(Vec<Response<Body>>, Response<Body>), Failure> {
    let agent = agent(hub);
    let hub_origin = origin(&hub.endpoint)?;
    let mut redirects = Vec::new();
    while redirects.len() <= MOST_REDIRECTS {
        let server = origin(&url)?;
        let mut request = agent.get(&url).header("accept-encoding", "identity");
        if let Some(token) = hub.token.as_ref().filter(|_| server == hub_origin) {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let response = request.call().map_err(network)?;
        url = match (response.status().as_u16(), header(&response, "location")) {
            (200, _) => return Ok((redirects, response)),
            (300..400, Some(path)) if path.starts_with('/') => server + path,
            (300..400, Some(elsewhere)) => elsewhere.to_owned(),
            (status, _) => return Err(Failure::Refused(status)),
        };
        redirects.push(response);
    }
    Err(network("the server keeps redirecting"))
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

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn escaped(path: &str) -> String {
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"/._-~".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    path.bytes().map(escape).collect()
}
