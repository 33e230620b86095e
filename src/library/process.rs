//! The program as a process: its clock, its exit, and its standard input.

use std::rc::Rc;

use tl_runtime::host::{HostOp, STANDARD_INPUT};
use tl_runtime::value::Kind;

use super::builtins::{Intrinsic, intrinsics};
use super::{Cause, Context, Result, Sequence, Value};
use crate::ir::Op;

pub(super) const INTRINSICS: &[Intrinsic] = intrinsics![now, exit, lines];

fn now(cx: &mut Context, []: &[Value; 0]) -> Result<Value> {
    Ok(cx.emit_host(HostOp::Now, &[], Kind::Float))
}

/// Where a whole program is sure to get here, the rest of it is not compiled. So that rest may rely on an argument or a
/// file whose absence the program has just reported.
fn exit(cx: &mut Context, [status]: &[Value; 1]) -> Result<Value> {
    let status = cx.operand(status);
    cx.push(Op::Host(HostOp::Exit), vec![status], Vec::new());
    cx.effects += 1;
    if cx.main_file.is_some() && cx.builder.depth() == 0 {
        return Err(cx.error("the program exits here").because(Cause::Exit));
    }
    Ok(Value::None)
}

fn lines(cx: &mut Context, operands @ [path]: &[Value; 1]) -> Result<Value> {
    Ok(match path {
        Value::Str(path) if **path == *STANDARD_INPUT => Value::Sequence(Rc::new(Sequence::Input { batch: None })),
        _ => cx.emit_host(HostOp::Lines, operands, Kind::Strings),
    })
}

impl Context {
    /// The next lines of standard input, as a `str[n]` that is shorter than `count` only at the end of the input.
    pub(super) fn read_input(&mut self, count: &Value) -> Result<Value> {
        if self.grad_depth > 0 {
            let error = self.error("standard input cannot be read inside `grad`");
            return Err(error.help("read it outside, and pass the text to the function"));
        }
        self.effects += 1;
        Ok(self.emit_host(HostOp::Input, std::slice::from_ref(count), Kind::Strings))
    }
}
