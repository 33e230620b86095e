//! `load`. Its type comes from `like=`, or else from an earlier `save`, or else from the file as it is now.

use std::rc::Rc;

use tl_kernels::DType;
use tl_runtime::files::{COMPLEX_PARTS, Column, Contents, Format, Json, Saved, StoredType, TableOptions};
use tl_runtime::host::HostOp;
use tl_runtime::value::{Constant, Kind};

use super::keys::nested;
use super::like::Reading;
use super::table_options::table_options;
use super::{Observation, canonical_path};
use crate::ir::Op;
use crate::library::{Context, Result, TypeValue, Value};

pub(super) fn load(cx: &mut Context, [path, like, options @ ..]: &[Value; 8]) -> Result<Value> {
    let reading = Reading { source: path, op: HostOp::Load, options: table_options(cx, options)? };
    let format = match path {
        Value::Str(path) => Some(Format::to_load(path, &reading.options).map_err(|error| cx.host_error(error))?),
        _ => None,
    };
    match (path, format) {
        _ if !like.is_none() => reading.like(cx, like),
        (Value::Str(path), Some(format)) => {
            let loaded = match cx.saves.last_to(&canonical_path(cx, path)) {
                Some(saved) => reading.as_saved(cx, format, &saved)?,
                None => reading.as_on_disk(cx, path)?,
            };
            let (Format::Npy, Value::Record(parts)) = (format, &loaded) else { return Ok(loaded) };
            let [real, imaginary] = COMPLEX_PARTS.map(|name| cx.expect_tensor(&parts[name]));
            Ok(Value::complex([real?, imaginary?]))
        }
        _ => Err(cx
            .needs_constant("the path of `load`", path)
            .avoided_by("give the file's type with `like=`, so that `load` takes a run-time path")
            .help("`load(path, like=f32[_, 8])` takes any path; `like` is a type, or a value whose type to use")),
    }
}

pub(super) fn parse_json(cx: &mut Context, [text, like]: &[Value; 2]) -> Result<Value> {
    Reading { source: text, op: HostOp::ParseJson, options: TableOptions::default() }.like(cx, like)
}

impl Reading<'_> {
    fn as_on_disk(&self, cx: &mut Context, path: &str) -> Result<Value> {
        let contents = cx.environment.files.inspect(path, &self.options).map_err(|error| {
            let may_be_saved = cx.saves.has_run_time_path() && cx.environment.files.exists(path) == Ok(false);
            let help = "if the program saves it under a name made at run time, write `load(path, like=value)`";
            cx.host_error(error).help_if(may_be_saved.then_some(help))
        })?;
        if let Contents::Text(_) | Contents::Json(_) = contents {
            self.guard_constants(cx, path);
        }
        let (path, options) = (path.to_owned(), self.options.clone());
        cx.observations.push(Observation::Contents { path, options, contents: contents.clone() });
        let saved =
            |name, StoredType { dtype, shape }| Saved { name, dtype, shape: shape.into_iter().map(Some).collect() };
        match contents {
            Contents::Text(text) => Ok(Value::str(&text)),
            Contents::Json(json) => cx.within_limits(from_json(&json)),
            Contents::Audio { channels } => self.audio(cx, Some(channels)),
            Contents::Tensor(stored) => self.tensor(cx, &saved(None, stored)),
            Contents::Tensors(stored) => {
                self.tree(cx, &Vec::from_iter(stored.into_iter().map(|(name, stored)| saved(Some(name), stored))))
            }
        }
    }

    /// The constants that a file gives now are wrong if the program saves to it before it gets here.
    fn guard_constants(&self, cx: &mut Context, path: &str) {
        cx.saves.assume_unsaved(canonical_path(cx, path));
        if cx.saves.has_run_time_path() {
            let path = cx.operand(self.source);
            cx.push(Op::Host(HostOp::CheckUnsaved), vec![path], Vec::new());
        } else {
            cx.saves.assume_no_run_time_path();
        }
    }

    fn as_saved(&self, cx: &mut Context, format: Format, saved: &[Saved]) -> Result<Value> {
        let (dtype, shape) = match (format, saved) {
            (Format::Text, _) => return self.like(cx, &type_value(TypeValue::Plain(Kind::Str))),
            (Format::Json | Format::JsonLines, _) => {
                let error = cx.error("the program saves this file, so its contents are not known before the run");
                return Err(error.help("say what it holds, as in `like={step: int, losses: f32[_]}`"));
            }
            (Format::Wav, [samples]) => return self.audio(cx, samples.shape[0]),
            (Format::Table { .. }, [table]) => {
                (self.options.dtype.unwrap_or(DType::F32), self.saved_table_shape(cx, &table.shape)?)
            }
            (Format::Png | Format::Jpeg, [image]) => (DType::U8, vec![image.shape[0], image.shape[1], Some(3)]),
            (_, [only @ Saved { name: None, .. }]) => (only.dtype, only.shape.clone()),
            _ => return self.tree(cx, saved),
        };
        self.stored(cx, None, dtype, &shape)
    }

    /// The shape that these options read from the table that a tensor of this `shape` was saved as. No size is known of
    /// a table that may have a header.
    fn saved_table_shape(&self, cx: &Context, shape: &[Option<usize>]) -> Result<Vec<Option<usize>>> {
        let columns = self.options.columns.as_deref();
        if shape != [None, None] && columns.unwrap_or_default().iter().any(|column| matches!(column, Column::Name(_))) {
            let error = cx.error("`save` writes no header for a tensor, so this table's columns have no names");
            return Err(error.help("pick them by position, as in `columns=[0, 2]`"));
        }
        let height = shape[0].map(|rows| rows.saturating_sub(usize::from(self.options.header == Some(true))));
        let width = columns.map_or(shape.get(1).copied().unwrap_or(Some(1)), |columns| Some(columns.len()));
        Ok(vec![height, width])
    }

    fn audio(&self, cx: &mut Context, channels: Option<usize>) -> Result<Value> {
        let samples = type_value(TypeValue::Tensor(DType::F32, vec![channels, None]));
        let fields = [("samples".into(), samples), ("rate".into(), type_value(TypeValue::Plain(Kind::Int)))];
        self.like(cx, &Value::record(fields.into()))
    }

    fn tree(&self, cx: &mut Context, tensors: &[Saved]) -> Result<Value> {
        let flat = tensors.iter().map(|saved| Ok((saved.name.as_deref().unwrap_or_default(), self.tensor(cx, saved)?)));
        let tree = nested(flat.collect::<Result<_>>()?, 0);
        cx.within_limits(tree)
    }

    fn tensor(&self, cx: &mut Context, Saved { name, dtype, shape }: &Saved) -> Result<Value> {
        self.stored(cx, name.clone(), *dtype, shape)
    }
}

fn type_value(ty: TypeValue) -> Value {
    Value::Type(Rc::new(ty))
}

fn from_json(json: &Json) -> Value {
    match json {
        Json::None => Value::None,
        Json::Leaf(Constant::Str(text)) => Value::str(text),
        Json::Leaf(number) => Value::from_constant(number.clone()),
        Json::List(items) => Value::list(items.iter().map(from_json).collect()),
        Json::Record(fields) => {
            Value::record(fields.iter().map(|(key, json)| (Rc::from(&**key), from_json(json))).collect())
        }
    }
}
