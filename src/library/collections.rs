//! Reading and replacing the parts of values: `owner.name` and `owner[keys]`.

use std::rc::Rc;
use std::str::FromStr;

use tl_runtime::value::Kind;

use super::text::listed;
use super::{Context, Error, Result, Sequence, Tensor, Value};
use crate::ir::Size;

pub const TENSOR_FIELDS: [&str; 6] = ["shape", "ndim", "dtype", "device", "T", "mT"];

/// One evaluated subscript of `x[...]`.
#[derive(Clone)]
pub enum Key {
    Value(Value),
    /// Start, stop and step, with `none` for those left out.
    Slice([Value; 3]),
    Ellipsis,
}

impl Context {
    /// `owner.name`
    pub fn field(&mut self, owner: &Value, name: &str) -> Result<Value> {
        match (owner, name) {
            (Value::Record(fields), _) if fields.contains_key(name) => Ok(fields[name].clone()),
            (Value::Complex(z), _) => self.complex_field(z, name),
            (Value::Tensor(_), "real") => Ok(owner.clone()),
            (Value::Tensor(_) | Value::List(_) | Value::Record(_), "device") => self.device_of(owner),
            (Value::Tensor(tensor), _) if TENSOR_FIELDS.contains(&name) => self.tensor_field(tensor, name),
            (Value::List(pair), "values") if pair.has_indices => Ok(pair[0].clone()),
            (Value::List(pair), "indices") if pair.has_indices => Ok(pair[1].clone()),
            _ => Err(self.no_field(owner, name)),
        }
    }

    fn tensor_field(&mut self, tensor: &Tensor, name: &str) -> Result<Value> {
        let mut order: Vec<usize> = (0..tensor.rank()).collect();
        match (name, &mut order[..]) {
            ("shape", _) => return Ok(self.ints(&tensor.shape)),
            ("ndim", _) => return Ok(Value::count(tensor.rank())),
            ("dtype", _) => return Ok(Value::DType(tensor.dtype)),
            ("T", order) => order.reverse(),
            (_, [.., rows, columns]) => std::mem::swap(rows, columns),
            _ => {
                return Err(self.error(format!("`.mT` needs two dimensions, but got {}", self.describe_tensor(tensor))));
            }
        }
        self.permuted(tensor, &order).map(Value::Tensor)
    }

    fn no_field(&self, owner: &Value, name: &str) -> Error {
        let missing = |owner: &str| self.error(format!("{owner} has no field `{name}`"));
        match owner {
            Value::Record(fields) if fields.is_empty() => missing("this empty record"),
            Value::Record(fields) => {
                missing("this record").note(format!("it has {}", listed(fields.keys()))).suggest(name, fields.keys())
            }
            Value::Tensor(_) => missing("a tensor")
                .note(format!("it has {}", listed(TENSOR_FIELDS.iter())))
                .suggest(name, TENSOR_FIELDS),
            _ => missing(&self.describe(owner)),
        }
    }

    /// `owner` with `owner.name = new`.
    pub fn with_field(&mut self, owner: &Value, name: Rc<str>, new: Value) -> Result<Value> {
        let Value::Record(fields) = owner else {
            return Err(self.error(format!("cannot assign to the field `{name}` of {}", self.describe(owner))));
        };
        let mut fields = (***fields).clone();
        fields.insert(name, new);
        self.within_limits(Value::record(fields))
    }

    /// `owner[keys]`
    pub fn index(&mut self, owner: &Value, keys: &[Key]) -> Result<Value> {
        match (owner, keys) {
            (Value::Tensor(tensor), _) => self.read_part(tensor, keys).map(Value::Tensor),
            (Value::Complex(z), _) => self.partwise(z, |cx, part| cx.index(part, keys)),
            (_, [key]) if owner.kind() == Some(Kind::Str) => self.substring(owner, key),
            (_, [key]) if owner.is_strings() => self.string_at(owner, key),
            (Value::List(_), [Key::Value(Value::Tensor(chosen))])
                if chosen.rank() > 0 && owner.is_list_of_strings() =>
            {
                self.chosen_strings(owner, chosen)
            }
            (Value::DType(_) | Value::Function(_), _) if owner.as_type().is_some() => self.sized_type(owner, keys),
            (Value::List(items), [Key::Slice(bounds)]) => {
                let positions = self.list_slice(items.len(), bounds)?;
                Ok(Value::list(positions.into_iter().map(|position| items[position].clone()).collect()))
            }
            (Value::List(items), [Key::Value(index)]) => match self.expect_kind(index, Kind::Int, "a list's index")? {
                Value::Int(index) => Ok(items[self.list_position(index, items.len())?].clone()),
                index => self.pick(&index, items),
            },
            (Value::Record(fields), [Key::Value(key)]) => match self.unwrap_scalar(key)? {
                key if key.id().is_some() && key.kind() == Some(Kind::Int) => self.pick_field(fields, &key),
                key => {
                    let path = self.expect_key(&key)?;
                    self.follow(owner, &path)
                }
            },
            (Value::Sequence(sequence), [Key::Value(index)]) if matches!(**sequence, Sequence::Range { .. }) => {
                let (index, length) = (self.expect_int(index, "an index")?, self.length(sequence)?);
                let position = self.position(&index, &length)?;
                self.item_at(sequence, &position)
            }
            _ => Err(self.not_indexable(owner)),
        }
    }

    /// `owner` with `owner[keys] = new`.
    pub fn with_index(&mut self, owner: &Value, keys: &[Key], new: Value) -> Result<Value> {
        match (owner, keys) {
            (Value::Tensor(tensor), _) => self.write_part(tensor, keys, &new).map(Value::Tensor),
            (Value::Complex(z), _) => self.with_complex_index(z, keys, &new),
            (Value::List(items), [Key::Value(index)]) => {
                let mut items = items.to_vec();
                match self.expect_kind(index, Kind::Int, "a list's index")? {
                    Value::Int(index) => {
                        let position = self.list_position(index, items.len())?;
                        items[position] = new;
                    }
                    index => self.replace_picked(&index, &mut items, &new)?,
                }
                self.within_limits(owner.with_parts(items))
            }
            (Value::List(items), [Key::Slice(bounds)]) => self.with_slice(items, bounds, &new),
            (Value::Record(_), [Key::Value(key)]) => {
                let path = self.expect_key(key)?;
                self.with_path(owner, &path, new)
            }
            _ => Err(self.not_indexable(owner)),
        }
    }

    fn not_indexable(&self, owner: &Value) -> Error {
        let error = self.error(format!("{} cannot be indexed in this way", self.describe(owner)));
        error.help_if(match owner {
            Value::List(_) => Some("a list takes one index or slice: write `x[i][j]`, or make a tensor"),
            Value::Record(_) => Some("a record takes one key"),
            Value::Sequence(_) => Some("make a list of it with `list(...)`"),
            _ if !owner.is_number() && owner.kind().is_some() => {
                Some("it takes one index or slice, and cannot be assigned to: make a new one with `+`")
            }
            _ => None,
        })
    }

    fn list_position(&self, index: i64, length: usize) -> Result<usize> {
        let count = length as i64;
        if (-count..count).contains(&index) {
            return Ok(index.rem_euclid(count) as usize);
        }
        Err(self.error(format!("index {index} is out of range for a list of length {length}")))
    }

    fn list_slice(&mut self, length: usize, bounds: &[Value; 3]) -> Result<Vec<usize>> {
        for bound in bounds.iter().filter(|bound| !bound.is_none()) {
            self.expect_constant_int(bound, "the bound of a list's slice")?;
        }
        let slice = self.slice(bounds, &Size::from(length as i64))?;
        let [start, count, step] =
            [slice.start, slice.length, slice.step].map(|size| size.as_constant().expect("the bounds are constants"));
        Ok((0..count).map(|taken| (start + taken * step) as usize).collect())
    }

    fn with_slice(&mut self, items: &[Value], bounds: &[Value; 3], new: &Value) -> Result<Value> {
        let (positions, new) = (self.list_slice(items.len(), bounds)?, self.all_items(&Sequence::Of(new.clone()))?);
        let mut items = items.to_vec();
        if matches!(bounds[2], Value::None | Value::Int(1)) {
            let start =
                items.len() - self.list_slice(items.len(), &[bounds[0].clone(), Value::None, Value::None])?.len();
            items.splice(start..start + positions.len(), new);
        } else if positions.len() == new.len() {
            positions.into_iter().zip(new).for_each(|(position, item)| items[position] = item);
        } else {
            return Err(self.error(format!("cannot assign {} items to a slice of {}", new.len(), positions.len())));
        }
        self.within_limits(Value::list(items))
    }

    pub(super) fn expect_key(&self, key: &Value) -> Result<Rc<str>> {
        match key {
            Value::Str(text) => Ok(Rc::from(&**text)),
            Value::Int(number) => Ok(number.to_string().into()),
            Value::RunTime(_) => Err(self
                .needs_constant("this key", key)
                .avoided_by("keep the values in one tensor, which takes a run-time index")),
            _ => Err(self.mismatch("a key", "a str or an int", key)),
        }
    }

    /// Returns the part at a path such as `h.0.weight`.
    fn follow(&self, owner: &Value, path: &str) -> Result<Value> {
        part_at(owner, path).cloned().map_err(|(owner, name)| self.no_field(owner, name))
    }

    fn with_path(&mut self, owner: &Value, path: &str, new: Value) -> Result<Value> {
        let through = path.split_once('.').filter(|_| part_named(owner, path).is_none());
        let inner = through.and_then(|(head, rest)| Some((head, part_named(owner, head)?, rest)));
        let (key, new) = match inner {
            Some((head, part @ (Value::List(_) | Value::Record(_)), rest)) => (head, self.with_path(part, rest, new)?),
            _ => (path, new),
        };
        match (owner, number_named(key)) {
            (Value::List(_), Some(index @ 0..)) => self.with_index(owner, &[Key::Value(Value::Int(index))], new),
            _ => self.with_field(owner, key.into(), new),
        }
    }
}

/// Parses a key as a number. Only the canonical form counts, so `01` and `+1` are different keys from `1`.
pub(super) fn number_named<T: FromStr + ToString>(key: &str) -> Option<T> {
    key.parse().ok().filter(|number: &T| number.to_string() == key)
}

/// Finds the part at a path, or else the innermost part on it and the rest of the path. A key that itself contains dots
/// takes precedence.
pub(super) fn part_at<'a>(owner: &'a Value, path: &'a str) -> std::result::Result<&'a Value, (&'a Value, &'a str)> {
    if let Some(part) = part_named(owner, path) {
        return Ok(part);
    }
    match path.split_once('.').and_then(|(head, rest)| Some((part_named(owner, head)?, rest))) {
        Some((part, rest)) => part_at(part, rest),
        None => Err((owner, path)),
    }
}

fn part_named<'a>(owner: &'a Value, name: &str) -> Option<&'a Value> {
    match owner {
        Value::Record(fields) => fields.get(name),
        Value::List(items) => items.get(number_named::<usize>(name)?),
        _ => None,
    }
}
