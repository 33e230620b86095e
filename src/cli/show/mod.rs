//! A value with its type, a type alone, and the table of variables.

mod edges;
pub mod function;
mod grid;
mod outline;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::slice;

use tl_runtime::device::DeviceId;
use tl_runtime::readable_bytes;

use self::outline::{MAX_ELEMENTS, Outliner, complex_type, tensor_type};
use crate::library::{Context, Result, Tensor, Value};
use crate::source::Sources;

/// A tree with more tensors is a model or a data set, of which only the types are shown.
const MAX_TENSORS: usize = 16;
const WIDTH_WITHOUT_TERMINAL: usize = 100;

pub struct Style {
    pub width: usize,
    pub is_coloured: bool,
    default_device: DeviceId,
}

/// A pair of `value` and the same tree with the text of each tensor that may be shown, for [`Style::answer`].
/// A huge tensor has the text of its edges instead, in a list.
pub fn with_texts(cx: &mut Context, value: Value) -> Result<Value> {
    if let Some(edges) = value.as_tensor().and_then(|tensor| edges::cut_out(cx, tensor)) {
        return Ok(Value::list(vec![value, Value::list(vec![cx.joined(&[Value::Tensor(edges)])?])]));
    }
    if value.as_complex().is_some() {
        let text = cx.joined(slice::from_ref(&value))?;
        return Ok(Value::list(vec![value, text]));
    }
    let (is_alone, are_few) = (value.as_tensor().is_some(), tensors_in(&value).len() <= MAX_TENSORS);
    let is_shown = |tensor: &Tensor| {
        is_alone || are_few && tensor.element_count().as_constant().is_none_or(|count| count <= MAX_ELEMENTS)
    };
    let texts = value.deep_map(&mut |leaf| match leaf {
        Value::Tensor(tensor) if is_shown(tensor) => cx.joined(slice::from_ref(leaf)).unwrap_or(Value::None),
        other => other.clone(),
    });
    Ok(Value::list(vec![value, texts]))
}

/// Each once.
fn tensors_in(value: &Value) -> Vec<Tensor> {
    let mut tensors = BTreeMap::new();
    value.deep_map(&mut |leaf| {
        tensors.extend(leaf.as_tensor().map(|tensor| (tensor.id, tensor.clone())));
        leaf.clone()
    });
    tensors.into_values().collect()
}

impl Style {
    pub fn plain(default_device: DeviceId) -> Self {
        Self { width: WIDTH_WITHOUT_TERMINAL, is_coloured: false, default_device }
    }

    /// Shows what [`with_texts`] gave. `None` if the entry has no value.
    pub fn answer(&self, answer: &Value, sources: &Sources) -> Option<String> {
        let [value, texts] = answer.parts()?[..] else { return None };
        let (shown, ty) = match (value, texts) {
            (Value::None, _) => return None,
            (Value::Function(_), _) => return Some(self.whole_type(value, sources)),
            (Value::Tensor(tensor), _) => {
                let Value::Str(text) = texts.leaves().next()? else { return None };
                let whole = texts.parts().map(|_| edges::as_printed(text, &tensor.shape));
                let set_out = grid::set_out(whole.as_deref().unwrap_or(text), tensor.rank(), self.width);
                (set_out, tensor_type(tensor, Some(self.default_device)))
            }
            (Value::Complex(z), Value::Str(text)) => {
                (grid::set_out(text, z.real().rank(), self.width), complex_type(z, Some(self.default_device)))
            }
            _ => (self.outliner(value, sources).outline(value, Some(texts)).text(self.width), self.summary(value)),
        };
        let fits_beside = !shown.contains('\n') && shown.chars().count() + " : ".len() + ty.len() < self.width;
        let ty = format!("{}{ty}", if fits_beside { " : " } else { "\n" });
        Some(if self.is_coloured { format!("{shown}\x1b[2m{ty}\x1b[0m") } else { shown + &ty })
    }

    pub fn whole_type(&self, value: &Value, sources: &Sources) -> String {
        let outline = self.outliner(value, sources).outline(value, None).text(self.width);
        match value {
            Value::Tensor(tensor) => tensor_type(tensor, Some(self.default_device)),
            Value::Complex(z) => complex_type(z, Some(self.default_device)),
            _ if value.parts().is_some() && !tensors_in(value).is_empty() => outline + "\n" + &self.summary(value),
            _ => outline,
        }
    }

    /// A type in a few words. A short list or record of plain parts is written out.
    pub fn short_type(&self, value: &Value, sources: &Sources) -> String {
        const MAX_CHARS: usize = 60;
        const MAX_PARTS: usize = 8;
        let whole = || Outliner { sources, devices: Some(self.default_device) }.outline(value, None).text(usize::MAX);
        let is_plain = value.parts().is_none() || value.as_complex().is_some();
        let whole = (value.node_count() <= MAX_PARTS).then(whole).filter(|text| is_plain || text.len() <= MAX_CHARS);
        whole.unwrap_or_else(|| self.summary(value))
    }

    pub fn table(&self, variables: &[(Rc<str>, Value)], sources: &Sources) -> String {
        let row = |(name, value): &(Rc<str>, Value)| {
            let tensors = tensors_in(value);
            let ty = match value {
                Value::Tensor(tensor) => tensor_type(tensor, None),
                Value::Complex(z) => complex_type(z, None),
                Value::Function(_) => self.whole_type(value, sources).replacen(&format!("fn {name}("), "fn(", 1),
                _ => kind(value, &tensors),
            };
            let mut devices = Vec::from_iter(self.devices(&tensors).iter().map(DeviceId::to_string)).join(", ");
            if tensors.iter().any(|tensor| tensor.home.is_none()) {
                devices += " (unplaced)";
            }
            [name.to_string(), ty, devices, bytes(&tensors).unwrap_or_default()]
        };
        let rows: Vec<[String; 4]> = variables.iter().map(row).collect();
        // A long signature has nothing after it, and need not push the other rows' columns aside.
        let width = |column: usize| {
            let followed = rows.iter().filter(|row| row.get(column + 1).is_none_or(|next| !next.is_empty()));
            followed.map(|row| row[column].chars().count()).max().unwrap_or(0)
        };
        let [names, types, devices, sizes] = [0, 1, 2, 3].map(width);
        let line = |[name, ty, device, size]: &[String; 4]| {
            format!("{name:names$}  {ty:types$}  {device:devices$}  {size:>sizes$}").trim_end().to_owned() + "\n"
        };
        rows.iter().map(line).collect()
    }

    /// A device that all the tensors share is said once, in the summary.
    fn outliner<'a>(&self, value: &Value, sources: &'a Sources) -> Outliner<'a> {
        Outliner { sources, devices: (self.devices(&tensors_in(value)).len() > 1).then_some(self.default_device) }
    }

    fn summary(&self, value: &Value) -> String {
        let tensors = tensors_in(value);
        let bytes = bytes(&tensors).map(|bytes| format!(", {bytes}")).unwrap_or_default();
        let devices: String = self.devices(&tensors).iter().map(|device| format!(" @{device}")).collect();
        format!("{}{bytes}{devices}", kind(value, &tensors))
    }

    fn devices(&self, tensors: &[Tensor]) -> BTreeSet<DeviceId> {
        tensors.iter().map(|tensor| tensor.home.map_or(self.default_device, |home| home.device)).collect()
    }
}

fn kind(value: &Value, tensors: &[Tensor]) -> String {
    let (count, part) = match value {
        Value::Conflict(_) => return "differs by path".to_owned(),
        Value::Strings(items) => return format!("str[{}]", items.len()),
        _ if !tensors.is_empty() => (tensors.len(), "tensor"),
        Value::List(items) => (items.len(), "item"),
        Value::Record(fields) => (fields.len(), "field"),
        _ => return value.type_name().to_owned(),
    };
    let has_others = !tensors.is_empty() && value.leaves().any(|leaf| leaf.as_tensor().is_none());
    format!(
        "{} {} {count} {part}{}",
        value.type_name(),
        if has_others { "with" } else { "of" },
        if count == 1 { "" } else { "s" }
    )
}

/// `None` if there are no tensors, or a size is not known.
fn bytes(tensors: &[Tensor]) -> Option<String> {
    let add = |total: usize, tensor: &Tensor| {
        total.checked_add((tensor.element_count().as_constant()? as usize).checked_mul(tensor.dtype.bytes())?)
    };
    tensors.iter().try_fold(0, add).filter(|_| !tensors.is_empty()).map(readable_bytes)
}
