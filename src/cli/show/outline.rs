//! Lists and records as short trees, in which equal layers are written once.

use tl_runtime::device::DeviceId;
use tl_runtime::value::HostValue;

use super::function::signature;
use super::grid::Filler;
use crate::library::{Closure, Complex, Tensor, Value, complex_name};
use crate::source::Sources;

const MAX_ITEMS: usize = 100;
const MAX_FIELDS: usize = 30;
/// A tree that needs more is shown less deeply.
const MAX_LINES: usize = 40;
const MAX_DEPTH: usize = 8;
/// Of a tensor in a tree, for its elements to be shown.
pub const MAX_ELEMENTS: i64 = 8;
const MAX_STRING_CHARS: usize = 1000;

#[derive(PartialEq)]
pub enum Outline {
    Leaf(String),
    /// A label, such as `key: ` or `12 × `, and what it stands before.
    Labelled(String, Box<Outline>),
    Group([&'static str; 2], Vec<Outline>),
}

pub struct Outliner<'a> {
    pub sources: &'a Sources,
    /// Where unplaced tensors are, if each tensor is to say its device.
    pub devices: Option<DeviceId>,
}

impl Outliner<'_> {
    /// With `texts`, a tree like `value` that has the text of its small tensors, it shows values; without, types.
    pub fn outline(&self, value: &Value, texts: Option<&Value>) -> Outline {
        self.down_to(MAX_DEPTH, value, texts)
    }

    fn down_to(&self, depth: usize, value: &Value, texts: Option<&Value>) -> Outline {
        if let (Value::Strings(items), Some(_)) = (value, texts) {
            let rest = (items.len() > MAX_ITEMS).then(|| format!("... {} more", items.len() - MAX_ITEMS));
            let shown = items.iter().take(MAX_ITEMS).map(|item| quoted(item)).chain(rest);
            return Outline::Group(["[", "]"], shown.map(Outline::Leaf).collect());
        }
        let Some(parts) = value.parts().filter(|_| value.as_complex().is_none()) else {
            return Outline::Leaf(self.leaf(value, texts));
        };
        let (texts, is_list) = (texts.and_then(Value::parts), matches!(value, Value::List(_)));
        let (brackets, most) = if is_list { (["[", "]"], MAX_ITEMS) } else { (["{", "}"], MAX_FIELDS) };
        if depth == 0 {
            return Outline::Leaf(brackets.join("..."));
        }
        let part = |at: usize| self.down_to(depth - 1, parts[at], texts.as_ref().map(|texts| texts[at]));
        let shows_types = || texts.is_none() || parts[0].leaves().any(|leaf| leaf.as_tensor().is_some());
        if is_list && parts.len() > 2 && shows_types() {
            let first = part(0);
            if (1..parts.len()).all(|at| part(at) == first) {
                return Outline::Labelled(format!("{} × ", parts.len()), Box::new(first));
            }
        }
        let mut shown: Vec<Outline> = (0..parts.len().min(most)).map(part).collect();
        if let Value::Record(fields) = value {
            let labelled = |(key, field): (_, _)| Outline::Labelled(format!("{}: ", key_text(key)), Box::new(field));
            shown = fields.keys().map(|key| &**key).zip(shown).map(labelled).collect();
        }
        shown.extend((parts.len() > most).then(|| Outline::Leaf(format!("... {} more", parts.len() - most))));
        Outline::Group(brackets, shown)
    }

    fn leaf(&self, value: &Value, text: Option<&Value>) -> String {
        match (value, text) {
            (Value::Tensor(tensor), Some(Value::Str(text))) if is_small(tensor) => {
                format!("{} = {text}", tensor_type(tensor, self.devices))
            }
            (Value::Tensor(tensor), _) => tensor_type(tensor, self.devices),
            (Value::Complex(z), _) => complex_type(z, self.devices),
            (Value::ComplexDType(part), Some(_)) => complex_name(*part).to_owned(),
            (Value::Str(text), Some(_)) => quoted(text),
            (Value::DType(dtype), Some(_)) => dtype.to_string(),
            (Value::Strings(items), _) => format!("str[{}]", items.len()),
            (Value::Type(ty), Some(_)) => ty.to_string(),
            (Value::Device(device), Some(_)) => device.to_string(),
            (Value::Sequence(sequence), Some(_)) => {
                let (function, arguments) = sequence.as_call();
                let arguments = arguments.iter().map(|argument| self.outline(argument, Some(argument))).collect();
                Outline::Group([function, ")"], arguments).on_one_line(MAX_DEPTH)
            }
            _ => match (Closure::of(value), value.as_constant().filter(|_| text.is_some())) {
                (Some(closure), _) => {
                    format!("fn {}", signature(closure.name.as_deref(), &closure.function, self.sources))
                        .replace("fn (", "fn(")
                }
                (_, Some(number)) => HostValue::from(number).to_string(),
                _ => value.type_name().to_owned(),
            },
        }
    }
}

impl Outline {
    pub fn text(&self, width: usize) -> String {
        let mut texts = (1..=MAX_DEPTH).rev().map(|depth| self.on_lines(depth, 0, 0, width));
        texts.find(|text| text.lines().count() <= MAX_LINES).unwrap_or_else(|| self.on_lines(1, 0, 0, width))
    }

    fn on_one_line(&self, depth: usize) -> String {
        match self {
            Self::Leaf(text) => text.clone(),
            Self::Labelled(label, inner) => format!("{label}{}", inner.on_one_line(depth)),
            Self::Group(brackets, parts) if depth == 0 && !parts.is_empty() => brackets.join("..."),
            Self::Group(brackets, parts) => {
                brackets.join(&Vec::from_iter(parts.iter().map(|part| part.on_one_line(depth - 1))).join(", "))
            }
        }
    }

    /// It starts at `column` of a line that is indented by `indent`.
    fn on_lines(&self, depth: usize, indent: usize, column: usize, width: usize) -> String {
        let line = self.on_one_line(depth);
        match self {
            _ if depth == 0 || column + line.chars().count() < width => line,
            Self::Labelled(label, inner) => {
                format!("{label}{}", inner.on_lines(depth, indent, column + label.chars().count(), width))
            }
            Self::Group([open, close], parts) if !parts.is_empty() => {
                let inner = indent + 2;
                let mut filler = Filler::new(width);
                filler.text = format!("{:inner$}{}", "", parts[0].on_lines(depth - 1, inner, inner, width));
                let are_leaves = parts.iter().all(|part| matches!(part, Self::Leaf(text) if !text.contains(" = ")));
                for part in &parts[1..] {
                    match part {
                        Self::Leaf(text) if are_leaves => filler.fill(text, inner),
                        _ => filler.break_before(&part.on_lines(depth - 1, inner, inner, width), 1, inner),
                    }
                }
                format!("{open}\n{}\n{:indent$}{close}", filler.text, "")
            }
            _ => line,
        }
    }
}

fn is_small(tensor: &Tensor) -> bool {
    tensor.element_count().as_constant().is_some_and(|count| count <= MAX_ELEMENTS)
}

/// A size that only a run would tell is `?`.
pub fn tensor_type(tensor: &Tensor, default_device: Option<DeviceId>) -> String {
    let sizes = tensor.shape.iter().map(|size| size.as_constant().map_or("?".to_owned(), |size| size.to_string()));
    let device = default_device.map(|default| format!(" @{}", tensor.home.map_or(default, |home| home.device)));
    format!("{}[{}]{}", tensor.dtype, Vec::from_iter(sizes).join(", "), device.unwrap_or_default())
}

pub fn complex_type(z: &Complex, default_device: Option<DeviceId>) -> String {
    let dtype = z.real().dtype;
    tensor_type(z.real(), default_device).replacen(dtype.name(), complex_name(dtype), 1)
}

fn key_text(key: &str) -> String {
    if !key.is_empty() && key.chars().all(unicode_ident::is_xid_continue) { key.to_owned() } else { quoted(key) }
}

fn quoted(text: &str) -> String {
    match text.char_indices().nth(MAX_STRING_CHARS) {
        Some((cut, _)) => format!("{:?}... {} characters more", &text[..cut], text[cut..].chars().count()),
        None => format!("{text:?}"),
    }
}
