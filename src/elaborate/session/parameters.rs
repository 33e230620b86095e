//! The parameters that a function is compiled for, and how they become those of its IR.
//!
//! A run-time number or string is one IR parameter. A tensor is one too, after an int for each symbolic size that it is the
//! first to have. A strided tensor is a view of its flat storage, so its strides, its offset and the storage's length
//! come between the two. [`Parameter::emit`] and [`Parameter::flatten`] must agree on that order.

use std::fmt;

use tl_kernels::DType;
use tl_runtime::device::DeviceId;
use tl_runtime::value::{Constant, Kind};

use crate::ir::{self, Coordinate, Size, Type, View, Window};
use crate::library::{Context, Home, Result, Value};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Parameter {
    /// A number or a string that only the call knows.
    Plain(Kind),
    /// One that every call must give. It is no IR parameter.
    Constant(Constant),
    Tensor(TensorParameter),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorParameter {
    pub dtype: DType,
    pub shape: Vec<Extent>,
    /// The function sees a CPU tensor as unplaced, as it sees a loaded one.
    pub device: DeviceId,
    pub layout: Layout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Extent {
    Fixed(usize),
    /// Any size, but the same wherever the parameters have this number.
    Symbolic(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    Dense,
    /// Any strides, which the kernels read in place.
    Strided,
}

/// What each [`Extent::Symbolic`] that has come so far stands for.
pub type Symbols<T> = Vec<(usize, T)>;

fn look_up<T: Copy>(symbols: &Symbols<T>, symbol: usize) -> Option<T> {
    symbols.iter().find(|(known, _)| *known == symbol).map(|(_, value)| *value)
}

impl Parameter {
    /// Adds its IR parameters, and gives the value that the function gets.
    pub(super) fn emit(&self, cx: &mut Context, symbols: &mut Symbols<ir::Value>) -> Result<Value> {
        match self {
            Self::Plain(kind) => Ok(Value::run_time(add_plain(cx, *kind), *kind)),
            Self::Constant(constant) => Ok(Value::from_constant(constant.clone())),
            Self::Tensor(tensor) => tensor.emit(cx, symbols),
        }
    }

    /// Whether `argument` fits it, and is strided only if it has to be. Adds the sizes of its new symbols.
    pub(crate) fn accepts(&self, argument: &tl_runtime::Value, symbols: &mut Symbols<usize>) -> bool {
        match (self, argument) {
            (Self::Plain(kind), tl_runtime::Value::Plain(plain)) => plain.kind() == *kind,
            (Self::Constant(constant), tl_runtime::Value::Plain(plain)) => plain == constant,
            (Self::Tensor(parameter), tl_runtime::Value::Tensor(tensor)) => {
                tensor.is_dense() == (parameter.layout == Layout::Dense) && parameter.has_type_of(tensor, symbols)
            }
            _ => false,
        }
    }

    /// Adds the arguments for its IR parameters. `None` if `argument` does not fit it.
    pub(crate) fn flatten(
        &self,
        argument: &tl_runtime::Value,
        symbols: &mut Symbols<usize>,
        flat: &mut Vec<tl_runtime::Value>,
    ) -> Option<()> {
        match (self, argument) {
            (Self::Tensor(parameter), tl_runtime::Value::Tensor(tensor)) => parameter.flatten(tensor, symbols, flat),
            _ if !self.accepts(argument, symbols) => None,
            _ => {
                flat.extend(matches!(self, Self::Plain(_)).then(|| argument.clone()));
                Some(())
            }
        }
    }
}

impl TensorParameter {
    fn emit(&self, cx: &mut Context, symbols: &mut Symbols<ir::Value>) -> Result<Value> {
        let mut size = |extent: &Extent| match *extent {
            Extent::Fixed(size) => Size::from(i64::try_from(size).unwrap_or(i64::MAX)),
            Extent::Symbolic(symbol) => Size::from(look_up(symbols, symbol).unwrap_or_else(|| {
                symbols.push((symbol, add_size(cx)));
                symbols[symbols.len() - 1].1
            })),
        };
        let shape: Vec<Size> = self.shape.iter().map(&mut size).collect();
        cx.check_shape(&shape)?;
        let home = Some(Home { device: self.device, span: cx.site.span });
        let tensor = cx.new_tensor(self.dtype, shape, home);
        match self.layout {
            Layout::Dense => cx.builder.add_parameter(tensor.id),
            Layout::Strided => {
                let steps = (0..tensor.rank()).map(|axis| (axis, add_plain(cx, Kind::Int).into())).collect();
                let (offset, length) = (add_size(cx).into(), add_size(cx).into());
                let storage = cx.new_tensor(self.dtype, vec![length], home);
                cx.builder.add_parameter(storage.id);
                let view = View(Window(vec![Coordinate { offset, steps }]));
                cx.push_nested(view.into(), vec![storage.id], vec![tensor.id], Vec::new());
            }
        }
        Ok(Value::Tensor(cx.moved(&tensor, home.filter(|home| home.device != DeviceId::Cpu))))
    }

    fn has_type_of(&self, tensor: &tl_runtime::Tensor, symbols: &mut Symbols<usize>) -> bool {
        let mut wanted = |extent, size| match extent {
            Extent::Fixed(wanted) => wanted,
            Extent::Symbolic(symbol) => look_up(symbols, symbol).unwrap_or_else(|| {
                symbols.push((symbol, size));
                size
            }),
        };
        (tensor.dtype(), tensor.device(), tensor.shape().len()) == (self.dtype, self.device, self.shape.len())
            && self.shape.iter().zip(tensor.shape()).all(|(&extent, &size)| size == wanted(extent, size))
    }

    fn flatten(
        &self,
        tensor: &tl_runtime::Tensor,
        symbols: &mut Symbols<usize>,
        flat: &mut Vec<tl_runtime::Value>,
    ) -> Option<()> {
        let int = |int: i64| tl_runtime::Value::Plain(Constant::Int(int));
        let known = symbols.len();
        self.has_type_of(tensor, symbols).then_some(())?;
        flat.extend(symbols[known..].iter().map(|&(_, size)| int(size as i64)));
        match self.layout {
            Layout::Dense => tensor.is_dense().then(|| flat.push(tl_runtime::Value::Tensor(tensor.clone()))),
            Layout::Strided => {
                let storage = tensor.storage();
                flat.extend((0..self.shape.len()).map(|dimension| int(tensor.stride(dimension))));
                flat.extend([tensor.offset(), storage.shape()[0]].map(|count| int(count as i64)));
                flat.push(tl_runtime::Value::Tensor(storage));
                Some(())
            }
        }
    }
}

fn add_plain(cx: &mut Context, kind: Kind) -> ir::Value {
    let parameter = cx.builder.values.add(Type::Host(kind));
    cx.builder.add_parameter(parameter);
    parameter
}

fn add_size(cx: &mut Context) -> ir::Value {
    let size = add_plain(cx, Kind::Int);
    cx.mark_as_size(size, None);
    size
}

impl fmt::Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let TensorParameter { dtype, shape, device, layout } = match self {
            Self::Plain(kind) => return kind.fmt(f),
            Self::Constant(constant) => return constant.fmt(f),
            Self::Tensor(tensor) => tensor,
        };
        let size = |extent: &Extent| match extent {
            Extent::Fixed(size) => size.to_string(),
            Extent::Symbolic(symbol) => format!("n{symbol}"),
        };
        let layout = if *layout == Layout::Dense { "dense " } else { "" };
        write!(f, "{layout}{dtype}[{}] @{device}", Vec::from_iter(shape.iter().map(size)).join(", "))
    }
}
