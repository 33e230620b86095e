//! Retries, resumed downloads and checksums.

use super::*;
use crate::hub::failure::Failure;
use crate::hub::retry::Backoff;

const DATA: &str = "0123456789";
const SHA_256: &str = "84d89877f0d4041efb6bf91a16f0248f2fd573e6af05c19f96bedb9f882f7882";

/// The answer to a request for the bytes from `start` on, which breaks off at `end` if that is before the last.
fn part(start: usize, end: usize) -> String {
    let whole =
        response(if start == 0 { 200 } else { 206 }, &[&format!("content-range: bytes {start}-9/10")], &DATA[start..]);
    whole[..whole.len() - (DATA.len() - end)].to_owned()
}

/// The offset that each `GET` so far has asked for.
fn offsets(server: &Server) -> Vec<usize> {
    let offset = |head: String| {
        head.split_once("range: bytes=").map_or(0, |(_, rest)| rest[..rest.find('-').unwrap()].parse().unwrap())
    };
    server.requests.try_iter().filter(|head| head.starts_with("GET")).map(offset).collect()
}

fn blobs(cache: &TempDir) -> Vec<String> {
    let entries = fs::read_dir(cache.path().join("models--owner--model/blobs")).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[test]
fn an_error_on_the_pinned_commit_never_changes_the_version() {
    let (a, b) = (file("c1", "e1", "a"), file("c1", "e2", "b"));
    let (busy, forbidden, newer) = (response(503, &[], ""), response(403, &[], ""), file("c2", "e3", "new"));
    let server = serve(&[&[&*a, &a], &[&*busy; 6][..], &[&forbidden, &newer, &busy, &b, &b]].concat());
    let (hub, cache) = client(&server.url);
    assert_eq!(fetch_text(&hub, "hf://owner/model/a"), "a");
    for expected in ["status 503", "private or gated", "offers commit c2 in place of c1"] {
        let message = hub.fetch("hf://owner/model/b").unwrap_err().message;
        assert!(message.contains(expected), "{message}");
    }
    assert_eq!(fetch_text(&hub, "hf://owner/model/b"), "b");
    assert!(server.requests.try_iter().skip(1).all(|head| head.contains("/resolve/c1/")));
    assert_eq!(fs::read_to_string(cache.path().join("models--owner--model/refs/main")).unwrap(), "c1");
}

#[test]
fn rate_limits_server_errors_and_dropped_connections_are_retried() {
    let [limited, failed, gateway] = [429, 500, 502].map(|status| response(status, &["retry-after: 0"], ""));
    let whole = file("c1", SHA_256, DATA);
    let server = serve(&[&limited, &failed, "", &whole, &limited, &gateway, "", &whole]);
    assert_eq!(fetch_text(&client(&server.url).0, CONFIG), DATA);
}

#[test]
fn the_delay_doubles_unless_the_server_asks_for_more() {
    let hub = configured(TempDir::new().unwrap().path(), &[]);
    let mut backoff = Backoff::new(&hub);
    let delays = [0, 0, 30, 0, 0, 0].map(|seconds| {
        let failure = Failure::Status { code: 429, retry_after: Some(Duration::from_secs(seconds)) };
        backoff.next_delay(&failure).map(|delay| delay.as_secs())
    });
    assert_eq!(delays, [Some(1), Some(2), Some(30), Some(8), Some(8), None]);

    for header in ["retry-after: 3600", "ratelimit: \"resolvers\";r=0;t=3600"] {
        let server = serve(&[&response(429, &[header], "")]);
        assert_eq!(client(&server.url).0.fetch(CONFIG).unwrap_err().help.unwrap(), "try again in 3600 s");
    }
}

#[test]
fn a_download_resumes_as_long_as_it_gets_further() {
    let parts = (0..10).map(|start| part(start, start + 1));
    let responses = Vec::from_iter([file("c1", SHA_256, DATA)].into_iter().chain(parts));
    let server = serve(&Vec::from_iter(responses.iter().map(String::as_str)));
    let (hub, cache) = client(&server.url);
    assert_eq!(fetch_text(&hub, CONFIG), DATA);
    assert_eq!((offsets(&server), blobs(&cache)), ((0..10).collect(), vec![SHA_256.to_owned()]));
}

#[test]
fn a_later_run_resumes_and_a_server_that_ignores_ranges_is_given_up_on() {
    let (head, start, rest) = (file("c1", SHA_256, DATA), part(0, 4), part(4, 10));
    let server = serve(&[&[&*head], &[&*start; 6][..], &[&head, &rest]].concat());
    let (hub, cache) = client(&server.url);
    assert!(hub.fetch(CONFIG).unwrap_err().message.contains("broke off"));
    assert!(!hub.has_cached(CONFIG).unwrap());
    assert_eq!((offsets(&server), blobs(&cache)), (vec![0, 4, 4, 4, 4, 4], vec![format!("{SHA_256}.incomplete")]));
    assert_eq!((fetch_text(&hub, CONFIG).as_str(), offsets(&server)), (DATA, vec![4]));
}

#[test]
fn old_bytes_that_cannot_be_continued_are_replaced() {
    let (head, whole) = (file("c1", SHA_256, DATA), part(0, 10));
    for (old, answers, expected) in [
        ("0123", vec![whole.clone()], vec![4]),
        ("xxxx", vec![part(4, 10), whole.clone()], vec![4, 0]),
        ("0123", vec![part(2, 10), whole.clone()], vec![4, 0]),
        ("xxxxxxxxxx", vec![whole.clone()], vec![0]),
        ("0123456789abc", vec![response(416, &[], ""), whole.clone()], vec![13, 0]),
    ] {
        let server = serve(&Vec::from_iter([&head].into_iter().chain(&answers).map(String::as_str)));
        let (hub, cache) = client(&server.url);
        let folder = cache.path().join("models--owner--model/blobs");
        fs::create_dir_all(&folder)
            .and_then(|()| fs::write(folder.join(format!("{SHA_256}.incomplete")), old))
            .unwrap();
        assert_eq!((fetch_text(&hub, CONFIG).as_str(), offsets(&server)), (DATA, expected), "{old}");
    }
}

#[test]
fn data_with_the_wrong_checksum_or_size_is_not_cached() {
    let whole = file("c1", SHA_256, DATA);
    let (changed, short) = (response(200, &[], "0123456780"), response(200, &[], "01234"));
    let server = serve(&[&whole, &changed, &whole, &short, &whole, &whole]);
    let (hub, cache) = client(&server.url);
    for expected in ["does not match the SHA-256", "5 bytes of 10"] {
        assert!(hub.fetch(CONFIG).unwrap_err().message.contains(expected));
        assert_eq!(blobs(&cache), [""; 0]);
    }
    assert_eq!(fetch_text(&hub, CONFIG), DATA);
}
