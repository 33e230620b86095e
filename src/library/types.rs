//! Types as values, such as `f32[_, 8]` and `str[_]`, which tell `like=` what to expect.

use std::fmt;
use std::rc::Rc;

use tl_kernels::DType;
use tl_runtime::files::shape_text;
use tl_runtime::value::Kind;

use super::{Closure, Context, Key, Result, Value};
use crate::ir::Size;

/// A size is `None` where it is found at run time.
#[derive(Clone, PartialEq)]
pub enum TypeValue {
    Plain(Kind),
    Strings(Option<usize>),
    Tensor(DType, Vec<Option<usize>>),
}

impl Value {
    /// The type that it stands for. The functions `str`, `int` and `float` are types too, and a dtype but `bool` is that
    /// of a 0-d tensor.
    pub fn as_type(&self) -> Option<TypeValue> {
        let function = Closure::of(self).filter(|closure| closure.is_library_function()).and_then(|it| it.operation);
        Some(match (self, function) {
            (Self::Type(ty), _) => (**ty).clone(),
            (Self::DType(DType::Bool), _) => TypeValue::Plain(Kind::Bool),
            (Self::DType(dtype), _) => TypeValue::Tensor(*dtype, Vec::new()),
            (_, Some("str")) => TypeValue::Plain(Kind::Str),
            (_, Some("int")) => TypeValue::Plain(Kind::Int),
            (_, Some("float")) => TypeValue::Plain(Kind::Float),
            _ => return None,
        })
    }
}

impl Context {
    /// `element[sizes]`, where `none` stands for each `_`.
    pub(super) fn sized_type(&mut self, element: &Value, keys: &[Key]) -> Result<Value> {
        let size = |key: &Key| match key {
            Key::Value(Value::None) => Ok(None),
            Key::Value(size) => {
                let size = self.expect_constant_int(size, "a size in a type")?;
                self.expect_size(&Value::Int(size)).map(|_| Some(size as usize))
            }
            Key::Slice(_) | Key::Ellipsis => Err(self.error("each size in this type is an int or `_`")),
        };
        let sizes = keys.iter().map(size).collect::<Result<Vec<_>>>()?;
        self.check_shape(&Vec::from_iter(sizes.iter().map(|size| Size::from(size.unwrap_or(0) as i64))))?;
        let ty = match (element, element.as_type(), &sizes[..]) {
            (Value::DType(dtype), ..) => TypeValue::Tensor(*dtype, sizes),
            (_, Some(TypeValue::Plain(Kind::Str)), &[length]) => TypeValue::Strings(length),
            _ => {
                let error = self.error("there is no such type");
                return Err(
                    error.help("a tensor's type is like `i64[_]` or `f32[_, 8]`, and a list of strings is `str[_]`")
                );
            }
        };
        Ok(Value::Type(Rc::new(ty)))
    }
}

impl fmt::Display for TypeValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain(kind) => kind.fmt(f),
            Self::Strings(length) => write!(f, "str{}", shape_text(&[*length])),
            Self::Tensor(dtype, shape) => write!(f, "{dtype}{}", shape_text(shape)),
        }
    }
}
