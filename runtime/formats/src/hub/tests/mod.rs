//! The hub's client against mock servers on the loopback address.

mod proxies;
mod recovery;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use tempfile::TempDir;

use super::Hub;

const CONFIG: &str = "hf://owner/model/config.json";

struct Server {
    url: String,
    /// The head of each request so far.
    requests: Receiver<String>,
}

/// Answers one request with each of `responses` in turn. A download takes two: `HEAD`, then `GET`.
fn serve(responses: &[&str]) -> Server {
    serve_after(|_| (), responses)
}

/// As [`serve`], with a proxy's `handshake` at the start of each connection.
fn serve_after(handshake: fn(&mut TcpStream), responses: &[&str]) -> Server {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let responses: Vec<String> = responses.iter().map(ToString::to_string).collect();
    let (sender, requests) = channel();
    std::thread::spawn(move || {
        for (response, stream) in responses.into_iter().zip(listener.incoming()) {
            let mut stream = stream.unwrap();
            handshake(&mut stream);
            let head = read_head(&stream);
            let body = response.find("\r\n\r\n").map_or(0, |end| end + 4);
            let end = if head.starts_with("HEAD") { body } else { response.len() };
            sender.send(head).unwrap();
            stream.write_all(&response.as_bytes()[..end]).unwrap();
        }
    });
    Server { url, requests }
}

fn read_head(stream: &TcpStream) -> String {
    let lines = BufReader::new(stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    lines.collect::<Vec<_>>().join("\n")
}

fn response(status: u16, headers: &[&str], body: &str) -> String {
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    format!("HTTP/1.1 {status} -\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n{body}", body.len())
}

fn file(commit: &str, etag: &str, body: &str) -> String {
    response(200, &[&format!("x-repo-commit: {commit}"), &format!("etag: W/\"{etag}\"")], body)
}

fn configured(home: &Path, variables: &[(&str, &str)]) -> Hub {
    let lookup = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
    Hub::from_variables(lookup, Some(home.into())).unwrap()
}

/// A client of `url` that retries without delay, and the temporary folder that is its cache.
fn client(url: &str) -> (Hub, TempDir) {
    let folder = TempDir::new().unwrap();
    let variables = [("HF_ENDPOINT", url), ("HF_TOKEN", "secret"), ("HF_HUB_CACHE", folder.path().to_str().unwrap())];
    (Hub { first_retry_delay: Duration::ZERO, ..configured(folder.path(), &variables) }, folder)
}

fn fetch_text(hub: &Hub, path: &str) -> String {
    fs::read_to_string(hub.fetch(path).unwrap()).unwrap()
}

#[test]
fn a_download_lands_in_the_usual_layout_and_then_needs_no_network() {
    let server = serve(&[&file("c1", "e1", "data"), &response(200, &[], "data")]);
    let (hub, cache) = client(&server.url);
    let path = "hf://owner/model/sub/a b.json";
    let model = cache.path().join("models--owner--model");
    assert_eq!(hub.fetch(path).unwrap(), model.join("snapshots/c1/sub/a b.json"));
    assert!(server.requests.recv().unwrap().starts_with("HEAD /owner/model/resolve/main/sub/a%20b.json "));
    assert_eq!(fs::read_to_string(model.join("refs/main")).unwrap(), "c1");
    assert_eq!(fs::read_to_string(model.join("blobs/e1")).unwrap(), "data");
    assert_eq!(fetch_text(&hub, path), "data");

    let offline = Hub { offline: true, ..hub };
    assert_eq!(fetch_text(&offline, path), "data");
    assert!(offline.fetch(CONFIG).unwrap_err().message.contains("HF_HUB_OFFLINE"));
}

#[test]
fn the_token_goes_to_the_hub_alone() {
    let storage = serve(&[&response(200, &["etag: \"storage\""], "weights")]);
    let location = format!("location: {}/signed?key=1", storage.url);
    let renamed = response(307, &["location: /owner/renamed/resolve/main/config.json"], "");
    let stored = response(302, &[&location, "x-repo-commit: c1", "x-linked-etag: \"e1\"", "x-linked-size: 7"], "");
    let server = serve(&[&renamed, &stored, &renamed, &stored]);
    let (hub, cache) = client(&server.url);
    assert_eq!(fetch_text(&hub, CONFIG), "weights");
    assert!(cache.path().join("models--owner--model/blobs/e1").is_file());
    assert_eq!(server.requests.try_iter().filter(|head| head.contains("authorization: Bearer secret")).count(), 4);
    assert!(!storage.requests.recv().unwrap().contains("secret"));
}

#[test]
fn later_files_come_from_the_same_commit_if_it_has_them() {
    let missing = response(404, &[], "");
    let (a, b, c) = (file("c1", "e1", "a"), file("c1", "e2", "b"), file("c2", "e3", "c"));
    let server = serve(&[&a, &a, &b, &b, &missing, &c, &c]);
    let (hub, _cache) = client(&server.url);
    for name in ["a", "b", "c"] {
        assert_eq!(fetch_text(&hub, &format!("hf://owner/model/{name}")), name);
    }
    let revisions: Vec<_> = server.requests.try_iter().map(|head| head.split('/').nth(4).unwrap().to_owned()).collect();
    assert_eq!(revisions, ["main", "c1", "c1", "c1", "c1", "main", "c2"]);
}

#[test]
fn data_sets_spaces_and_revisions_have_their_own_urls_and_refs() {
    let whole = file("c1", "e1", "data");
    for (path, url, reference) in [
        ("datasets/o/n/a", "datasets/o/n/resolve/main/a", "datasets--o--n/refs/main"),
        ("spaces/o/n@v1.0/b/a", "spaces/o/n/resolve/v1.0/b/a", "spaces--o--n/refs/v1.0"),
        ("models/o/n/a@2", "o/n/resolve/main/a%402", "models--o--n/refs/main"),
        ("o/n@refs/pr/3/b/a", "o/n/resolve/refs%2Fpr%2F3/b/a", "models--o--n/refs/refs/pr/3"),
        ("o/n@new%2Fidea/a", "o/n/resolve/new%2Fidea/a", "models--o--n/refs/new/idea"),
    ] {
        let (server, path) = (serve(&[&whole, &whole]), format!("hf://{path}"));
        let (hub, cache) = client(&server.url);
        assert_eq!(fetch_text(&hub, &path), "data");
        assert!(server.requests.recv().unwrap().starts_with(&format!("HEAD /{url} ")), "{path}");
        assert_eq!(fs::read_to_string(cache.path().join(reference)).unwrap(), "c1");
        assert!(hub.has_cached(&path).unwrap() && !hub.has_cached("hf://o/n@other/a").unwrap());
    }
}

#[test]
fn a_named_commit_needs_no_ref_and_never_moves() {
    let commit = "0123456789".repeat(4);
    let whole = file(&commit, "e1", "data");
    let server = serve(&[&whole, &whole, &response(404, &[], ""), &whole]);
    let (hub, cache) = client(&server.url);
    let path = |name: &str| format!("hf://o/n@{commit}/{name}");
    assert_eq!(fetch_text(&hub, &path("a")), "data");
    assert!(hub.has_cached(&path("a")).unwrap() && !cache.path().join("models--o--n/refs").exists());
    assert!(hub.fetch(&path("b")).unwrap_err().message.contains("no such file"));
}

#[test]
fn a_bad_answer_is_explained_and_nothing_is_written() {
    for (answer, times, expected) in [
        (response(404, &[], ""), 1, "no such file"),
        (response(401, &[], ""), 1, "private or gated"),
        (response(503, &[], ""), 6, "status 503"),
        (response(302, &["location: /again"], ""), 11, "keeps redirecting"),
        (response(200, &[], "<html>"), 1, "does not answer as a hub does"),
        (file("../c1", "e1", ""), 1, "does not answer as a hub does"),
        (file("c1", "../e1", ""), 1, "does not answer as a hub does"),
    ] {
        let server = serve(&vec![answer.as_str(); times]);
        let (hub, cache) = client(&server.url);
        let message = hub.fetch(CONFIG).unwrap_err().message;
        assert!(message.contains(CONFIG) && message.contains(expected), "{message}");
        assert_eq!(fs::read_dir(cache.path()).unwrap().count(), 0);
    }
}

#[test]
fn a_silent_server_times_out() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (hub, _cache) = client(&format!("http://{}", listener.local_addr().unwrap()));
    let message = Hub { timeout: Duration::from_millis(50), ..hub }.fetch(CONFIG).unwrap_err().message;
    assert!(message.contains("timeout"), "{message}");
}

#[test]
fn a_path_cannot_leave_the_cache() {
    let server = serve(&[]);
    let (hub, _cache) = client(&server.url);
    for path in [
        "gpt2/a.json",
        "o/m/",
        "o/m/../../a",
        "o/m//a",
        "../m/a",
        "o/../a",
        "o/m/..\\a",
        "o--x/m/a",
        "o/m@/a",
        "o/m@../a",
        "o/m@..%2F../a",
        "o/m@refs/pr/1",
        "datasets/o/a",
    ] {
        let message = hub.fetch(&format!("hf://{path}")).unwrap_err().message;
        assert!(message.contains("does not name a file"), "{message}");
    }
}

#[test]
fn settings_follow_the_python_client() {
    let home = TempDir::new().unwrap();
    let hub = |variables: &[(&str, &str)]| configured(home.path(), variables);
    assert_eq!(hub(&[]).cache, home.path().join(".cache/huggingface/hub"));
    assert_eq!(hub(&[("XDG_CACHE_HOME", "x")]).cache, Path::new("x/huggingface/hub"));
    assert_eq!(hub(&[("HF_HOME", "~/h"), ("XDG_CACHE_HOME", "x")]).cache, home.path().join("h/hub"));
    assert_eq!(hub(&[("HF_HUB_CACHE", "c"), ("HF_HOME", "h")]).cache, Path::new("c"));
    assert!(hub(&[("HF_HUB_OFFLINE", "TRUE")]).offline && !hub(&[("HF_HUB_OFFLINE", "0")]).offline);

    fs::write(home.path().join("token"), "stored\n").unwrap();
    assert_eq!(hub(&[]).token, None);
    assert_eq!(hub(&[("HF_HOME", "~/")]).token.as_deref(), Some("stored"));
    assert_eq!(hub(&[("HF_HOME", "~/"), ("HF_TOKEN", "given")]).token.as_deref(), Some("given"));
}
