//! Files and text. A file is inspected now, for its type; its tensors are read when the program runs.

mod keys;
mod load;
mod save;
mod tokens;

use self::load::load;
pub(super) use self::save::Saves;
use self::save::save;
use self::tokens::{decode, encode, from_utf8, open_tokenizer, utf8};
use super::builtins::{Intrinsic, intrinsics};
use super::{Context, Result, Value};

pub(super) const INTRINSICS: &[Intrinsic] =
    intrinsics![load, save, exists, open_tokenizer, encode, decode, utf8, from_utf8];

fn exists(cx: &mut Context, [path]: &[Value; 1]) -> Result<Value> {
    let path = cx.expect_constant_str(path, "the path of `exists`")?;
    tl_runtime::files::exists(&path).map(Value::Bool).map_err(|error| cx.host_error(error))
}
