//! `hf://owner/model/file`: files of the Hugging Face Hub, kept in the cache that its Python client uses.
//!
//! A cached file is used as it is, without asking the hub for a newer one.

mod address;
mod cache;
mod download;
mod failure;
mod progress;
mod proxy;
mod request;
mod retry;
#[cfg(test)]
mod tests;
mod wait;

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use tl_runtime::Interrupt;
use tl_runtime::value::HostError;

use self::address::Address;
use self::cache::CacheEntry;
use self::download::Download;
use self::failure::Failure;
use self::proxy::Proxies;
use self::request::{Client, Metadata};

pub(super) const SCHEME: &str = "hf://";

/// Which hub to ask, how, and where its files are kept.
pub(super) struct Hub {
    cache: PathBuf,
    /// The hub's URL, with no `/` at its end.
    endpoint: String,
    token: Option<String>,
    offline: bool,
    /// How long the server may stay silent.
    timeout: Duration,
    first_retry_delay: Duration,
    proxies: Proxies,
    shows_progress: bool,
    interrupt: Interrupt,
}

impl Hub {
    pub(super) fn from_environment(interrupt: Interrupt) -> Result<Self, HostError> {
        let lookup = |name: &str| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
        let hub = Self::from_variables(lookup, std::env::home_dir())?;
        Ok(Self { shows_progress: io::stderr().is_terminal(), interrupt, ..hub })
    }

    fn from_variables(lookup: impl Fn(&str) -> Option<String>, home: Option<PathBuf>) -> Result<Self, HostError> {
        let variable = |name| lookup(name).filter(|value| !value.is_empty());
        let path = |name| {
            variable(name).map(|path| match (path.strip_prefix("~/"), &home) {
                (Some(rest), Some(home)) => home.join(rest),
                _ => path.into(),
            })
        };
        let caches = path("XDG_CACHE_HOME").or_else(|| Some(home.as_ref()?.join(".cache")));
        let root = path("HF_HOME").or_else(|| Some(caches?.join("huggingface")));
        let cache = path("HF_HUB_CACHE").or_else(|| Some(root.as_ref()?.join("hub"))).ok_or_else(|| {
            HostError::new("there is no home folder to keep downloads in").with_help("set HF_HOME to a folder")
        })?;
        let token_file = path("HF_TOKEN_PATH").or_else(|| Some(root?.join("token")));
        let token = variable("HF_TOKEN").or_else(|| std::fs::read_to_string(token_file?).ok());
        let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse::<u32>().ok());
        Ok(Self {
            cache,
            endpoint: variable("HF_ENDPOINT")
                .as_deref()
                .unwrap_or("https://huggingface.co")
                .trim_end_matches('/')
                .into(),
            token: token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty()),
            offline: variable("HF_HUB_OFFLINE")
                .is_some_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str())),
            timeout: Duration::from_secs(seconds.filter(|seconds| *seconds > 0).unwrap_or(30).into()),
            first_retry_delay: Duration::from_secs(1),
            proxies: Proxies::from_variables(&lookup),
            shows_progress: false,
            interrupt: Interrupt::default(),
        })
    }

    pub(super) fn has_cached(&self, path: &str) -> Result<bool, HostError> {
        Ok(CacheEntry::new(&self.cache, &Address::parse(path)?).cached().is_some())
    }

    /// The cached copy of `path`, downloaded first if there is none.
    pub(super) fn fetch(&self, path: &str) -> Result<PathBuf, HostError> {
        let address = Address::parse(path)?;
        let entry = CacheEntry::new(&self.cache, &address);
        if let Some(cached) = entry.cached() {
            return Ok(cached);
        }
        if self.offline {
            return Err(HostError::new(format!(
                "`{path}` is not in the cache, and HF_HUB_OFFLINE forbids fetching it"
            ))
            .with_help(format!("unset HF_HUB_OFFLINE for one run; the cache is {}", self.cache.display())));
        }
        let client = Client::new(self, &address);
        let stored = locate(&client, entry.pinned_commit(), path).and_then(|metadata| {
            entry.store(&metadata, &self.interrupt, |file| Download::new(&client, &metadata, file).run())
        });
        stored.map_err(|failure| failure.explain(path, self))
    }
}

/// Finds the file in the pinned commit, if there is one, so that a model's weights and configuration agree.
fn locate(client: &Client, pinned: Option<String>, path: &str) -> Result<Metadata, Failure> {
    let revision = &client.address.revision;
    let Some(pinned) = pinned else { return client.metadata(revision) };
    match client.metadata(&pinned) {
        Ok(Metadata { commit, .. }) if commit != pinned => {
            Err(Failure::Protocol(format!("the server offers commit {commit} in place of {pinned}")))
        }
        // Only a definite "not found" moves the pin: the file was added later, or the history was rewritten.
        Err(Failure::Status { code: 404, .. }) if !client.address.names_commit() => {
            client.metadata(revision).inspect(|Metadata { commit, .. }| {
                let note = format!("`{path}` is not in the cached commit {pinned}, so `{revision}` moves to {commit}");
                // A closed standard error is no reason to stop.
                let _ = writeln!(io::stderr(), "note: {note}");
            })
        }
        outcome => outcome,
    }
}

/// Whether a commit or an entity tag, which a server sent, is safe to use as the name of a file.
fn is_hash(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}
