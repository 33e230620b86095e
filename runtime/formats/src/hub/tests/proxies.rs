//! The choice of a proxy, and requests through one.

use std::io::Read;
use std::net::TcpStream;

use super::*;

/// The port of the proxy that these variables give `url`, which is only parsed.
fn chosen(url: &str, variables: &[(&str, &str)]) -> Option<u16> {
    let hub = configured(TempDir::new().unwrap().path(), variables);
    hub.proxies.choose(&url.parse().unwrap()).ok().unwrap().map(|(proxy, _)| proxy.port())
}

#[test]
fn the_scheme_s_variable_comes_first_and_lower_case_wins() {
    let variables = [("ALL_PROXY", "socks5://p:1"), ("HTTPS_PROXY", "p:2"), ("https_proxy", "http://p:3")];
    assert_eq!([1, 2, 3].map(|count| chosen("https://hub.test", &variables[..count])), [Some(1), Some(2), Some(3)]);
    assert_eq!(chosen("http://hub.test", &variables), Some(1));
    assert_eq!(chosen("https://hub.test", &[("HTTP_PROXY", "p:4")]), None);
    assert_eq!(chosen("https://hub.test", &[("HTTPS_PROXY", "p:2"), ("https_proxy", "")]), None);
}

#[test]
fn no_proxy_covers_a_name_and_its_subdomains() {
    let is_direct = |url, entries| chosen(url, &[("all_proxy", "p:1"), ("NO_PROXY", entries)]).is_none();
    for entries in ["*", "a, HUB.test", "cdn.hub.test", ".hub.test", "*.hub.test", "hub.test:443", "https://hub.test"] {
        assert!(is_direct("https://cdn.hub.test/a", entries), "{entries}");
    }
    for entries in ["", ",", "ub.test", ".cdn.hub.test", "hub.test:80", "http://hub.test"] {
        assert!(!is_direct("https://cdn.hub.test/a", entries), "{entries}");
    }
    assert!(is_direct("http://[::1]:8/", "::1") && is_direct("http://127.0.0.1:8/", "localhost,127.0.0.1"));
}

fn read<const N: usize>(stream: &mut TcpStream) -> [u8; N] {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).unwrap();
    bytes
}

/// Accepts only a request for `localhost:1`, by name.
fn socks_handshake(stream: &mut TcpStream) {
    assert_eq!(read(stream), [5, 1, 0]);
    stream.write_all(&[5, 0]).unwrap();
    assert_eq!(&read(stream), b"\x05\x01\0\x03\x09localhost\0\x01");
    stream.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
}

fn connect_handshake(stream: &mut TcpStream) {
    assert!(read_head(stream).starts_with("CONNECT localhost:1 "));
    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
}

#[test]
fn requests_go_through_the_proxy() {
    let whole = file("c1", "e1", "data");
    for scheme in ["socks5", "socks5h", "http"] {
        // The proxy answers in the hub's place.
        let proxy = serve_after(if scheme == "http" { connect_handshake } else { socks_handshake }, &[&whole, &whole]);
        let (home, address) = (TempDir::new().unwrap(), proxy.url.replace("http", scheme));
        let hub = configured(home.path(), &[("HF_ENDPOINT", "http://localhost:1"), ("ALL_PROXY", &address)]);
        assert_eq!(fetch_text(&hub, CONFIG), "data");
    }
}

#[test]
fn a_proxy_that_cannot_be_used_is_never_bypassed() {
    let (server, refusing) = (serve(&[&file("c1", "e1", "data")]), serve(&[&response(407, &[], "")]));
    for proxy in ["ftp://user:password@127.0.0.1", "http://not a host", "socks5://", &refusing.url] {
        let home = TempDir::new().unwrap();
        let error =
            configured(home.path(), &[("HF_ENDPOINT", &server.url), ("ALL_PROXY", proxy)]).fetch(CONFIG).unwrap_err();
        assert!(error.message.contains("ALL_PROXY") && !error.message.contains("password"), "{error}");
    }
    assert_eq!(server.requests.try_iter().count(), 0);
}
