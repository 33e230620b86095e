//! Messages to the client, and the URIs in them.

use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};

use lsp_server::{ErrorCode, Message, Notification, RequestId, Response};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value as Json;

use crate::cli::last_panic;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

pub struct Refusal(pub ErrorCode, pub String);

pub type Answer = Result<Json, Refusal>;

impl Refusal {
    /// The client shows the reason to the user.
    pub fn because(reason: impl Into<String>) -> Self {
        Self(ErrorCode::RequestFailed, reason.into())
    }
}

/// A bug in `answer` fails only this request.
pub fn respond(id: RequestId, answer: impl FnOnce() -> Answer) {
    let bug = |_| Err(Refusal(ErrorCode::InternalError, last_panic().title().to_owned()));
    send(match panic::catch_unwind(AssertUnwindSafe(answer)).unwrap_or_else(bug) {
        Ok(result) => Response::new_ok(id, result).into(),
        Err(Refusal(code, message)) => Response::new_err(id, code as i32, message).into(),
    });
}

pub fn notify(method: &str, params: Json) {
    send(Notification { method: method.to_owned(), params }.into());
}

fn send(message: Message) {
    // If the client has gone, the end of its input stops the server.
    let _ = message.write(&mut io::stdout().lock());
}

/// A buffer that is no file, such as `untitled:1`, gets a path at which nothing is.
pub fn path_of(uri: &str) -> PathBuf {
    percent_decode_str(uri.strip_prefix("file://").unwrap_or(uri)).decode_utf8_lossy().into_owned().into()
}

pub fn uri_of(path: &Path) -> String {
    format!("file://{}", utf8_percent_encode(&path.to_string_lossy(), ESCAPED))
}
