//! Formats values as text: at run time for `print` and f-strings, and at compile time for errors.

use tl_runtime::host::HostOp;
use tl_runtime::value::{FormatSpec, Kind, MAX_STRING_BYTES};

use super::builtins::{Intrinsic, intrinsics};
use super::{Context, Result, Tensor, Value, complex_name};
use crate::ir::{self, Op, Size};

pub(super) const INTRINSICS: &[Intrinsic] = intrinsics![print, assert];

const MAX_KEYS_SHOWN: usize = 12;

/// A part of a text.
pub(super) enum Piece {
    Text(String),
    /// A tensor, or a run-time number or string.
    Value(Value),
}

impl Context {
    /// Adds what `print` writes for `value`.
    pub(super) fn append_text(&self, value: &Value, pieces: &mut Vec<Piece>) {
        match value {
            Value::RunTime(_) | Value::Strings(_) | Value::Tensor(_) | Value::Complex(_) => {
                pieces.push(Piece::Value(value.clone()))
            }
            Value::List(items) => self.append_parts(["[", "]"], items.iter().map(|item| (None, item)), pieces),
            Value::Record(fields) => {
                self.append_parts(["{", "}"], fields.iter().map(|(key, field)| (Some(&**key), field)), pieces);
            }
            Value::Sequence(sequence) => {
                let (function, arguments) = sequence.as_call();
                self.append_parts([function, ")"], arguments.iter().map(|argument| (None, argument)), pieces);
            }
            Value::Str(text) => write(pieces, text),
            Value::None => write(pieces, "none"),
            Value::DType(dtype) => write(pieces, dtype.name()),
            Value::ComplexDType(part) => write(pieces, complex_name(*part)),
            Value::Type(ty) => write(pieces, &ty.to_string()),
            Value::Stream(stream) => write(pieces, stream.name()),
            Value::Device(device) => write(pieces, &device.to_string()),
            _ => match value.as_host_value() {
                Some(constant) => write(pieces, &constant.to_string()),
                None => write(pieces, &format!("<{}>", value.type_name())),
            },
        }
    }

    fn append_parts<'a>(
        &self,
        [open, close]: [&str; 2],
        parts: impl Iterator<Item = (Option<&'a str>, &'a Value)>,
        pieces: &mut Vec<Piece>,
    ) {
        write(pieces, open);
        for (position, (key, part)) in parts.enumerate() {
            write(pieces, if position > 0 { ", " } else { "" });
            write(pieces, &key.map_or_else(String::new, |key| format!("{key}: ")));
            self.append_text(part, pieces);
        }
        write(pieces, close);
    }

    /// Converts each piece to a string value.
    fn strings(&mut self, pieces: Vec<Piece>) -> Result<Vec<Value>> {
        let string = |piece| match piece {
            Piece::Text(text) => self.check_text_length(text.len()).map(|()| Value::str(&text)),
            Piece::Value(value) if value.kind() == Some(Kind::Str) => Ok(value),
            Piece::Value(Value::Complex(z)) => Ok(self.emit_host(HostOp::Show, &z.parts, Kind::Str)),
            Piece::Value(value) => Ok(self.emit_host(HostOp::Show, &[value], Kind::Str)),
        };
        pieces.into_iter().map(string).collect()
    }

    /// What `print` writes for each of `values`, as one string.
    pub fn joined(&mut self, values: &[Value]) -> Result<Value> {
        let mut pieces = Vec::new();
        values.iter().for_each(|value| self.append_text(value, &mut pieces));
        match &self.strings(pieces)?[..] {
            [only] => Ok(only.clone()),
            several => self.host(HostOp::Concat, several),
        }
    }

    /// `f"{value:spec}"`
    pub fn formatted(&mut self, value: &Value, spec: &str) -> Result<Value> {
        let spec = FormatSpec::parse(spec).map_err(|error| self.host_error(error))?;
        let value = match value {
            Value::Tensor(tensor) => self.item(tensor)?,
            Value::DType(_) | Value::Device(_) => self.joined(std::slice::from_ref(value))?,
            other => other.clone(),
        };
        let kind = value.kind().ok_or_else(|| self.mismatch("a value with a format", "a number or a str", &value))?;
        spec.check(kind).map_err(|error| self.host_error(error))?;
        self.host(HostOp::Format(spec), &[value])
    }

    /// Renders the text at compile time, with names in place of run-time values.
    pub(super) fn preview(&self, pieces: &[Piece]) -> String {
        let text = |piece: &Piece| match piece {
            Piece::Text(text) => text.clone(),
            Piece::Value(Value::Tensor(tensor)) => self.type_text(tensor),
            Piece::Value(value) => value.as_size().map_or_else(|| "?".to_owned(), |size| self.size_text(&size)),
        };
        pieces.iter().map(text).collect()
    }

    pub(super) fn size_text(&self, size: &Size) -> String {
        size.text(|symbol: ir::Value| self.builder.values[symbol].name.as_deref().unwrap_or("?").to_owned())
    }

    pub(super) fn shape_text(&self, shape: &[Size]) -> String {
        let sizes: Vec<String> = shape.iter().map(|size| self.size_text(size)).collect();
        format!("[{}]", sizes.join(", "))
    }

    fn type_text(&self, tensor: &Tensor) -> String {
        format!("{}{}", tensor.dtype, self.shape_text(&tensor.shape))
    }

    pub(super) fn describe_tensor(&self, tensor: &Tensor) -> String {
        format!("a tensor {}", self.type_text(tensor))
    }

    /// A value as an error names it: "a list of 3 items".
    pub fn describe(&self, value: &Value) -> String {
        match (value, value.as_constant()) {
            _ if value.is_strings() => "a list of strings of run-time length".to_owned(),
            (_, Some(constant)) => format!("the {} {constant}", value.type_name()),
            (Value::None, _) => "`none`".to_owned(),
            (Value::Tensor(tensor), _) => self.describe_tensor(tensor),
            (Value::Complex(z), _) => {
                format!("a complex tensor {}{}", complex_name(z.real().dtype), self.shape_text(&z.real().shape))
            }
            (Value::ComplexDType(part), _) => format!("the complex dtype {}", complex_name(*part)),
            (Value::List(items), _) if items.len() == 1 => "a list of 1 item".to_owned(),
            (Value::List(items), _) => format!("a list of {} items", items.len()),
            (Value::Record(fields), _) => format!("a record {{{}}}", listed(fields.keys())),
            (Value::DType(dtype), _) => format!("the dtype {dtype}"),
            (Value::Type(ty), _) => format!("the type {ty}"),
            (Value::Device(device), _) => format!("the device {device}"),
            (Value::RunTime(_), _) => format!("a run-time {}", value.type_name()),
            _ => format!("a {}", value.type_name()),
        }
    }
}

fn write(pieces: &mut Vec<Piece>, text: &str) {
    match pieces.last_mut() {
        // The text is already over the limit and will be rejected, so stop growing it.
        Some(Piece::Text(last)) if last.len() > MAX_STRING_BYTES => {}
        Some(Piece::Text(last)) => last.push_str(text),
        _ if text.is_empty() => {}
        _ => pieces.push(Piece::Text(text.to_owned())),
    }
}

/// The first few names, between commas.
pub(super) fn listed<S: AsRef<str>>(names: impl ExactSizeIterator<Item = S>) -> String {
    let rest = if names.len() > MAX_KEYS_SHOWN { ", ..." } else { "" };
    let shown: Vec<String> = names.take(MAX_KEYS_SHOWN).map(|name| name.as_ref().to_owned()).collect();
    shown.join(", ") + rest
}

fn print(cx: &mut Context, [values, separator, end, file]: &[Value; 4]) -> Result<Value> {
    let Value::Stream(stream) = file else {
        let error = cx.mismatch("`file`", "`stdout` or `stderr`", file);
        return Err(error.help("`save(path, text, append=true)` writes to a file"));
    };
    let mut pieces = Vec::new();
    for (position, value) in cx.expect_list(values)?.iter().enumerate() {
        if position > 0 {
            cx.append_text(separator, &mut pieces);
        }
        cx.append_text(value, &mut pieces);
    }
    cx.append_text(end, &mut pieces);
    let strings = cx.strings(pieces)?;
    let operands = cx.operands(&strings);
    cx.push(Op::Host(HostOp::Print(*stream)), operands, Vec::new());
    cx.effects += 1;
    Ok(Value::None)
}

fn assert(cx: &mut Context, [condition, message]: &[Value; 2]) -> Result<Value> {
    let condition = cx.expect_condition(condition, "the condition of `assert`")?;
    if !matches!(condition, Value::Bool(true)) {
        let mut pieces = vec![Piece::Text("assertion failed".to_owned())];
        if !message.is_none() {
            write(&mut pieces, ": ");
            cx.append_text(message, &mut pieces);
        }
        cx.require_when_run(&condition, pieces);
    }
    cx.effects += 1;
    Ok(Value::None)
}
