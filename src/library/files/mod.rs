//! Files and text. A file is inspected now, for its type; its tensors are read when the program runs.

mod history;
mod keys;
mod like;
mod load;
mod observation;
mod outline;
mod save;
mod table_options;
mod tokens;

use std::path::PathBuf;

use tl_runtime::host::HostOp;
use tl_runtime::value::Kind;

pub use self::history::{FileHistory, LoopCarriedSaves};
use self::load::{load, parse_json};
pub use self::observation::Observation;
use self::save::{plot, save, to_json};
use self::tokens::{chat, decode, encode, encode_batch, from_utf8, open_tokenizer, utf8};
use super::builtins::{Intrinsic, intrinsics};
use super::{Context, Result, Value};

pub(super) const INTRINSICS: &[Intrinsic] = intrinsics![
    load,
    save,
    exists,
    glob,
    plot,
    parse_json,
    to_json,
    resample,
    open_tokenizer,
    encode,
    encode_batch,
    decode,
    chat,
    utf8,
    from_utf8
];

/// For a constant path it is a constant, unless a `save` that can run before it may change the answer. Nothing in tl removes a file, so one that
/// is there now stays there. A loop that saves later in its body is elaborated again, with that save in the history.
fn exists(cx: &mut Context, operands @ [path]: &[Value; 1]) -> Result<Value> {
    let Value::Str(path) = path else {
        // Unrolling a loop may make the path a constant, and with it the answer.
        cx.note_run_time_list();
        return Ok(cx.emit_host(HostOp::Exists, operands, Kind::Bool));
    };
    let exists = cx.environment.files.exists(path).map_err(|error| cx.host_error(error))?;
    cx.observations.push(Observation::Exists { path: path.to_string(), exists });
    if exists {
        return Ok(Value::Bool(true));
    }
    let path = canonical_path(cx, path);
    if cx.saves.may_have_saved(&path) {
        return Ok(cx.emit_host(HostOp::Exists, operands, Kind::Bool));
    }
    cx.saves.assume_unsaved(path);
    Ok(Value::Bool(false))
}

fn glob(cx: &mut Context, pattern: &[Value; 1]) -> Result<Value> {
    Ok(cx.emit_host(HostOp::Glob, pattern, Kind::Strings))
}

/// The signal is f32 or f64, and `length` is that of the result.
fn resample(cx: &mut Context, [signal, from, to, length]: &[Value; 4]) -> Result<Value> {
    let tensor = cx.expect_tensor(signal)?;
    let shape = [&tensor.shape[..tensor.rank() - 1], &[cx.expect_size(length)?]].concat();
    cx.check_shape(&shape)?;
    let (operands, home) = ([signal, from, to].map(Value::clone), cx.annotation.or(tensor.home));
    Ok(Value::Tensor(
        cx.annotated(home, |cx| cx.emit_host_tensor(HostOp::Resample, &operands, Vec::new(), tensor.dtype, shape)),
    ))
}

fn canonical_path(cx: &Context, path: &str) -> PathBuf {
    cx.environment.files.canonical_path(path.as_ref())
}
