//! Chooses the proxy for a URL from the environment, by the rules that `huggingface_hub` follows.
//!
//! ureq's own choice differs: it ignores the URL's scheme, and connects directly if it cannot parse a setting.

use ureq::Proxy;
use ureq::http::Uri;

use super::failure::Failure;

/// An environment variable that is set and not empty.
struct Setting {
    variable: String,
    value: String,
}

pub(super) struct Proxies {
    http: Option<Setting>,
    https: Option<Setting>,
    all: Option<Setting>,
    /// The entries of `NO_PROXY`, in lower case.
    exceptions: Vec<String>,
}

impl Proxies {
    pub(super) fn from_variables(lookup: impl Fn(&str) -> Option<String>) -> Self {
        // The lower-case name wins, even if its value is empty.
        let setting = |name: &str| {
            let read = |variable: String| Some(Setting { value: lookup(&variable)?.trim().to_owned(), variable });
            read(name.to_owned()).or_else(|| read(name.to_uppercase())).filter(|setting| !setting.value.is_empty())
        };
        let exceptions = setting("no_proxy").map(|setting| setting.value.to_lowercase()).unwrap_or_default();
        Self {
            http: setting("http_proxy"),
            https: setting("https_proxy"),
            all: setting("all_proxy"),
            exceptions: exceptions.split(',').map(|entry| entry.trim().to_owned()).collect(),
        }
    }

    /// The proxy for `url` and the variable that names it, or `None` for a direct connection.
    pub(super) fn choose(&self, url: &Uri) -> Result<Option<(Proxy, &str)>, Failure> {
        let for_scheme = if url.scheme_str() == Some("https") { &self.https } else { &self.http };
        let setting = for_scheme.as_ref().or(self.all.as_ref());
        let Some(Setting { variable, value }) = setting else { return Ok(None) };
        if self.exceptions.iter().any(|entry| exempts(entry, url)) {
            return Ok(None);
        }
        let (scheme, server) = value.split_once("://").unwrap_or(("http", value));
        // The proxy resolves host names in both cases, since a machine behind one often cannot.
        let scheme = if scheme.eq_ignore_ascii_case("socks5") { "socks5h" } else { scheme };
        let proxy = Proxy::new(&format!("{scheme}://{server}")).map_err(|_| Failure::Proxy(variable.clone()))?;
        Ok(Some((proxy, variable)))
    }
}

/// Whether an entry of `NO_PROXY`, which is `*` or `[scheme://]host[:port]`, covers `url`.
fn exempts(entry: &str, url: &Uri) -> bool {
    let (scheme, host) = (url.scheme_str().unwrap_or_default(), url.host().unwrap_or_default().to_lowercase());
    let port = url.port_u16().unwrap_or(if scheme == "https" { 443 } else { 80 });
    let entry = entry.strip_prefix(&format!("{scheme}://")).unwrap_or(entry);
    let entry = entry.strip_suffix(&format!(":{port}")).unwrap_or(entry);
    match entry.trim_start_matches('*') {
        "" => entry == "*",
        subdomains if subdomains.starts_with('.') => host.ends_with(subdomains),
        name => host == name || host == format!("[{name}]") || host.ends_with(&format!(".{name}")),
    }
}
