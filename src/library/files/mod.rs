//! Files and text. A file is inspected now, for its type; its tensors are read when the program runs.

mod history;
mod keys;
mod load;
mod observation;
mod save;
mod table_options;
mod tokens;

use std::path::PathBuf;

use tl_runtime::host::HostOp;
use tl_runtime::value::Kind;

pub use self::history::{FileHistory, LoopCarriedSaves};
use self::load::load;
pub use self::observation::Observation;
use self::save::save;
use self::tokens::{decode, encode, from_utf8, open_tokenizer, utf8};
use super::builtins::{Intrinsic, intrinsics};
use super::{Context, Result, Value};

pub(super) const INTRINSICS: &[Intrinsic] =
    intrinsics![load, save, exists, open_tokenizer, encode, decode, utf8, from_utf8];

/// A constant, unless a `save` that can run before it may change the answer. Nothing in tl removes a file, so one that
/// is there now stays there. A loop that saves later in its body is elaborated again, with that save in the history.
fn exists(cx: &mut Context, operands @ [path]: &[Value; 1]) -> Result<Value> {
    let path = cx.expect_constant_str(path, "the path of `exists`")?;
    let exists = cx.environment.files.exists(&path).map_err(|error| cx.host_error(error))?;
    cx.observations.push(Observation::Exists { path: path.to_string(), exists });
    if exists {
        return Ok(Value::Bool(true));
    }
    let path = canonical_path(cx, &path);
    if cx.saves.may_have_saved(&path) {
        return Ok(cx.emit_host(HostOp::Exists, operands, Kind::Bool));
    }
    cx.saves.assume_absent(path);
    Ok(Value::Bool(false))
}

fn canonical_path(cx: &Context, path: &str) -> PathBuf {
    cx.environment.files.canonical_path(path.as_ref())
}
