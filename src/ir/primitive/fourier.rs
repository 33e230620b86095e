//! The Fourier transform along `length`. A real signal is `[outer, length, inner]`, and a complex one has a 2 before
//! that, for its parts. See [`Fourier`].

use tl_kernels::{DType, Fourier, Routine};

use super::{Batch, Cost, Cotangent, Properties, RoutineCall, RoutineRules, Rules, Vjp};
use crate::ir::{Iota, Size, TensorType, Term, Type, Value, Values};

impl Rules for Fourier {
    fn text(&self, operands: &[String], _: &dyn Fn(&Size) -> String) -> String {
        format!("{} {}", self.name(), operands[0])
    }

    fn is_well_typed(&self, operands: &[&Type], result: &TensorType) -> bool {
        let [Type::Tensor(source)] = operands else { return false };
        let lines = |signal: &TensorType, is_real: bool| match &signal.shape[..] {
            [outer, _, inner] if is_real => Some([outer.clone(), inner.clone()]),
            [parts, outer, _, inner] if !is_real && parts.is(2) => Some([outer.clone(), inner.clone()]),
            _ => None,
        };
        matches!((source.dtype, result.dtype), (DType::F32, DType::F32) | (DType::F64, DType::F64))
            && lines(source, *self == Self::FromReal).is_some_and(|it| Some(it) == lines(result, *self == Self::ToReal))
            && (source.rank() != result.rank() || source.shape == result.shape)
    }

    fn properties(&self) -> Properties {
        Properties::of(Cost::Heavy)
    }

    /// The transpose of a transform is the one in the other direction.
    fn vjp<'e, 'a>(&self, at: &Vjp<'_, 'e, 'a>) -> Cotangent<'e, 'a> {
        let transform = |fourier, signal: Term<'e, 'a>| at.x.alike(Routine::Fourier(fourier), &[signal.value]);
        Cotangent::Scaled(match self {
            Self::Forward => transform(Self::Inverse, at.g),
            Self::Inverse => transform(Self::Forward, at.g),
            Self::FromReal => transform(Self::ToReal, scaled_if_mirrored(at.g, &at.x.shape()[1], 0.5)),
            Self::ToReal => scaled_if_mirrored(transform(Self::FromReal, at.g), &at.g.shape()[1], 2.0),
        })
    }

    fn batch<'e, 'a>(&self, at: &Batch<'_, 'e, 'a>) -> Term<'e, 'a> {
        // The rows join `outer`, which comes after the parts.
        let joined = |shape: &[Size]| {
            let mut shape = shape.to_vec();
            let outer = shape.len() - 3;
            shape[outer] = at.rows * &shape[outer];
            shape
        };
        let (source, parts) = (at.unbatched(0).shape(), at.result.rank() - 3);
        let signal = at.operand(0).moved(0, source.len() - 3).reshape(&joined(&source));
        let result = at.emitter.tensor(at.op.clone(), &[signal.value], at.result.dtype, &joined(&at.result.shape));
        let (before, after) = at.result.shape.split_at(parts);
        result.reshape(&[before, std::slice::from_ref(at.rows), after].concat()).moved(parts, 0)
    }
}

impl RoutineRules for Fourier {
    fn lower(&self, operands: &[Value], result: &TensorType, values: &Values) -> RoutineCall {
        let signal = if *self == Self::FromReal { values.tensor(operands[0]) } else { result };
        let extents = signal.shape[signal.rank() - 3..].to_vec();
        RoutineCall { dtype: result.dtype, extents, inputs: operands.to_vec(), target: None }
    }
}

/// Scales the frequencies of a real signal of this length that stand for their mirror images too.
fn scaled_if_mirrored<'e, 'a>(spectrum: Term<'e, 'a>, length: &Size, factor: f64) -> Term<'e, 'a> {
    let frequency = spectrum.emitter.tensor(Iota(2), &[], DType::I64, &spectrum.shape());
    spectrum.unless(frequency.is_above(0.0) & (frequency + frequency).is_below(length), spectrum * factor)
}
