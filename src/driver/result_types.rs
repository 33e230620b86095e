//! The types of a call's results, for a caller that plans its own work before anything runs.

use tl_kernels::DType;
use tl_runtime::device::DeviceId;
use tl_runtime::value::Constant;

use super::session::Traced;
use super::{Notice, Session, diagnose};
use crate::elaborate::Structure;
use crate::ir::{self, Size};
use crate::library::Value;
use crate::passes::schedule;
use crate::source::Diagnostic;
use crate::stack::with_stack;

/// A sum of terms. Each has a coefficient, and factors that count the signature's symbolic sizes and run-time ints in
/// the order in which they first come.
pub type Polynomial = Vec<(i64, Vec<usize>)>;

pub enum ResultType {
    Constant(Constant),
    Int(Polynomial),
    /// A size is `None` if it is no polynomial of the parameters. The device is the one that holds the memory, so an
    /// emulated GPU is the CPU.
    Tensor(DType, Vec<Option<Polynomial>>, DeviceId),
    /// Only the run can tell.
    Unknown,
}

impl Session {
    pub(super) fn result_types(&mut self, traced: Traced) -> Result<(Structure, Vec<ResultType>), Diagnostic> {
        let Traced { elaborated, answer, int_parameters, widenings, .. } = traced;
        let function = with_stack(|| schedule(elaborated.function, &self.settings, self.interrupt()))?;
        let lowered = with_stack(|| function.lower(&self.sources))?;
        let note = self.machine.open_gpus(&lowered.plan).map_err(|error| diagnose(error, &lowered.spans))?;
        note.inspect(|note| (self.notify)(Notice::Note(note)));
        // With constants in place of the run-time ints, a widened number may be of another type.
        let is_certain = widenings.is_empty() || int_parameters.is_empty();
        let polynomial = |size: &Size| polynomial(size, &int_parameters);
        let ty = |(leaf, &result): (&Value, &ir::Value)| match (leaf, leaf.as_constant()) {
            _ if !is_certain => ResultType::Unknown,
            (_, Some(constant)) => ResultType::Constant(constant),
            (Value::Tensor(tensor), _) => {
                let device = self.machine.holder_of(function.values.device(result));
                ResultType::Tensor(tensor.dtype, tensor.shape.iter().map(polynomial).collect(), device)
            }
            _ => leaf.as_size().as_ref().and_then(polynomial).map_or(ResultType::Unknown, ResultType::Int),
        };
        Ok((Structure::of(&answer), answer.passed_leaves().zip(function.body.yielded()).map(ty).collect()))
    }
}

fn polynomial(size: &Size, ints: &[ir::Value]) -> Option<Polynomial> {
    let term = |(factors, coefficient): (&[ir::Value], i128)| {
        let factors = factors.iter().map(|factor| ints.iter().position(|int| int == factor));
        Some((coefficient.try_into().ok()?, factors.collect::<Option<_>>()?))
    };
    size.terms().map(term).collect()
}
