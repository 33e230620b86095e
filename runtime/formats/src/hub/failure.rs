//! The ways in which a fetch fails, and what the user is told about each.

use std::io;
use std::time::Duration;

use tl_runtime::value::HostError;

use super::Hub;

pub(super) enum Failure {
    /// The server answered with this HTTP status, and may have said how long to wait before asking again.
    Status {
        code: u16,
        retry_after: Option<Duration>,
    },
    /// No connection could be made.
    Unreachable(String),
    /// A connection broke, or the server fell silent.
    Broken(String),
    /// The server's answer is not one that a hub gives.
    Protocol(String),
    /// The data does not have the size or checksum that the hub announced.
    Corrupt(String),
    /// The proxy in this environment variable cannot be used.
    Proxy(String),
    Disk(io::Error),
    /// The interrupt flag was raised, or a thread could not be started.
    Stopped(HostError),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Disk(error)
    }
}

impl From<HostError> for Failure {
    fn from(error: HostError) -> Self {
        Self::Stopped(error)
    }
}

impl Failure {
    pub(super) fn explain(self, path: &str, hub: &Hub) -> HostError {
        let Hub { endpoint, cache, .. } = hub;
        let (reason, help) = match self {
            Self::Status { code: 401 | 403, .. } => (
                "the repository does not exist, or is private or gated".to_owned(),
                "check its name; for a gated one, accept its terms on its page and set HF_TOKEN".to_owned(),
            ),
            Self::Status { code: 404, .. } => (
                "there is no such file or revision".to_owned(),
                format!("the repository's page at {endpoint} lists its files and branches"),
            ),
            Self::Status { code, retry_after } => (
                format!("the server answered with status {code}"),
                retry_after.map_or("try again later".to_owned(), |wait| format!("try again in {} s", wait.as_secs())),
            ),
            Self::Unreachable(reason) | Self::Broken(reason) | Self::Protocol(reason) => {
                (reason, format!("check the connection to {endpoint}, or name a mirror in HF_ENDPOINT"))
            }
            Self::Corrupt(reason) => {
                (reason, "nothing was cached; try again, or name another mirror in HF_ENDPOINT".to_owned())
            }
            // The value is not shown, since it may hold a password.
            Self::Proxy(variable) => (
                format!("{variable} does not name a proxy that tl can use"),
                "write it as http://host:port, https://host:port or socks5://host:port".to_owned(),
            ),
            Self::Disk(error) => (
                format!("cannot write to {}: {error}", cache.display()),
                "make room there, or name another folder in HF_HUB_CACHE".to_owned(),
            ),
            Self::Stopped(error) => return error,
        };
        HostError::new(format!("cannot fetch `{path}`: {reason}")).with_help(help)
    }
}
