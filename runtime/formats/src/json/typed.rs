//! JSON's values as the types that `like=` asks for. An error is a phrase that follows the value's name.

use tl_kernels::DType;
use tl_runtime::files::{Expected, Json, StoredType};
use tl_runtime::value::{Constant, HostValue, Kind, StringsBuilder};

use crate::{Item, exact_bits};

/// `wanted` has the expected sizes, which settle the shape of an empty array.
pub(crate) fn item(
    json: &Json,
    expected: &Expected,
    wanted: &[Option<usize>],
    missing: Option<&Constant>,
) -> Result<Item, String> {
    match (expected, json) {
        (Expected::Plain(Kind::Strings), Json::List(items)) => {
            let mut strings = StringsBuilder::default();
            for item in items {
                let Json::Leaf(Constant::Str(text)) = item else {
                    return Err(format!("has {}", not_a("string", item)));
                };
                strings.push(text.clone()).map_err(|error| error.message)?;
            }
            Ok(Item::Plain(HostValue::Strings(strings.finish())))
        }
        (Expected::Plain(_), Json::Leaf(value)) => Ok(Item::Plain(value.clone().into())),
        (Expected::Plain(kind), Json::None) if let Some(missing) = missing.filter(|_| kind.is_number()) => {
            Ok(Item::Plain(missing.clone().into()))
        }
        (Expected::Plain(kind), _) => Err(format!("is {}, not {kind}", described(json))),
        (Expected::Tensor(dtype, _), _) => {
            let mut tensor = TensorBuilder::new(*dtype, wanted.len(), missing);
            tensor.add(json, 0).map(|()| tensor.finish(wanted))
        }
    }
}

/// Makes a tensor of nested arrays.
pub(super) struct TensorBuilder {
    dtype: DType,
    /// Each size is that of the first array at its depth.
    pub shape: Vec<Option<usize>>,
    bytes: Vec<u8>,
    missing: Option<HostValue>,
}

impl TensorBuilder {
    pub fn new(dtype: DType, rank: usize, missing: Option<&Constant>) -> Self {
        Self { dtype, shape: vec![None; rank], bytes: Vec::new(), missing: missing.cloned().map(HostValue::from) }
    }

    /// Adds the next part whose dimensions are those from `depth` on.
    pub fn add(&mut self, json: &Json, depth: usize) -> Result<(), String> {
        let number = match (self.shape.get_mut(depth), json) {
            (Some(size), Json::List(items)) => {
                let first = *size.get_or_insert(items.len());
                if first != items.len() {
                    return Err(format!("has an array of {} items where an earlier one has {first}", items.len()));
                }
                return items.iter().try_for_each(|item| self.add(item, depth + 1));
            }
            (Some(_), _) => return Err(format!("has {} where an array is expected", described(json))),
            (None, Json::Leaf(number)) if number.kind().is_number() => number.clone().into(),
            (None, Json::None) if let Some(missing) = &self.missing => missing.clone(),
            (None, _) => return Err(format!("has {}", not_a("number", json))),
        };
        let bits =
            exact_bits(self.dtype, &number).ok_or_else(|| format!("has {number}, which {} cannot hold", self.dtype))?;
        self.bytes.try_reserve(size_of_val(&bits)).map_err(|_| "is too large for this machine's memory")?;
        self.bytes.extend_from_slice(&bits.to_le_bytes()[..self.dtype.bytes()]);
        Ok(())
    }

    pub fn finish(self, wanted: &[Option<usize>]) -> Item {
        let shape = self.shape.iter().zip(wanted).map(|(found, wanted)| found.or(*wanted).unwrap_or(0)).collect();
        Item::ready(StoredType { dtype: self.dtype, shape }, self.bytes.into())
    }
}

pub(super) fn not_a(wanted: &str, found: &Json) -> String {
    format!("{} where a {wanted} is expected", described(found))
}

fn described(json: &Json) -> String {
    match json {
        Json::None => "`null`".to_owned(),
        Json::Leaf(value) => format!("the {} {value}", value.kind()),
        Json::List(_) => "an array".to_owned(),
        Json::Record(_) => "an object".to_owned(),
    }
}
