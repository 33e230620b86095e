//! The boundary of a call: arguments go into registers, and results come out of them.

use std::rc::Rc;

use smallvec::SmallVec;

use super::registers::Content;
use super::{Executor, RunError};
use crate::device::DeviceId;
use crate::machine::{Machine, Tensor, Value};
use crate::memory::Buffer;
use crate::plan::{TensorType, Type};
use crate::value::HostError;

/// Results that lie in mapped files are copied into memory up to this total, so that the files may change afterwards.
const MAX_BYTES_READ_IN: usize = 64 << 20;

impl Executor<'_> {
    /// Checks each argument against its parameter's type, since the plan's buffers must have the sizes that it expects.
    pub(super) fn take_arguments(&mut self, arguments: &[Value]) -> Result<(), HostError> {
        let (types, registers) = (&self.plan.parameters, &self.plan.body.parameters);
        if arguments.len() != types.len() {
            return Err(HostError::new(format!(
                "the function takes {} arguments, not {}",
                types.len(),
                arguments.len()
            )));
        }
        for (position, (ty, argument)) in types.iter().zip(arguments).enumerate() {
            let content = match (ty, argument) {
                (Type::Plain(kind), Value::Plain(plain)) if plain.kind() == *kind => {
                    Content::Host(plain.clone().into())
                }
                (Type::Tensor(ty, device), Value::Tensor(tensor)) if self.has_type(tensor, ty, *device)? => {
                    Content::Buffer(self.adopt(&tensor.buffer)?)
                }
                _ => return Err(HostError::new(format!("argument {position} does not have its parameter's type"))),
            };
            self.registers.set(registers[position], content);
        }
        Ok(())
    }

    fn has_type(&self, tensor: &Tensor, ty: &TensorType, device: DeviceId) -> Result<bool, HostError> {
        Ok(tensor.is_dense()
            && (tensor.dtype(), tensor.device()) == (ty.dtype, device)
            && *tensor.shape() == *self.shape(ty)?)
    }

    fn shape(&self, ty: &TensorType) -> Result<SmallVec<[usize; 4]>, HostError> {
        ty.shape.iter().map(|size| self.registers.count(size)).collect()
    }

    /// A block records which of its own machine's jobs use it, so another machine may only read its bytes.
    fn adopt(&self, buffer: &Rc<Buffer>) -> Result<Rc<Buffer>, HostError> {
        let devices = &self.machine.devices;
        match buffer.device() {
            gpu if buffer.is_external() && !(devices.is_open(gpu) && devices.is_real_gpu(gpu)) => {
                Err(HostError::new(format!("an argument is on {gpu}, which tl is not using"))
                    .with_help("`tl doctor` says whether it can; or move the argument to the CPU"))
            }
            _ if !self.machine.pools.is_foreign(buffer) => Ok(buffer.clone()),
            DeviceId::Cpu => Ok(Buffer::of_host_bytes(buffer.contents())),
            gpu @ DeviceId::Cuda(_) => Err(HostError::new(format!("this tensor is on another machine's {gpu}"))),
        }
    }

    /// Takes the function's results from their registers. Every device must have finished.
    pub(super) fn results(&mut self) -> Result<Vec<Value>, RunError> {
        let (types, registers) = (&self.plan.results, &self.plan.body.yielded);
        let mapped_bytes = registers.iter().map(|&register| match self.registers.get(register) {
            Content::Buffer(buffer) => buffer.mapped_file().map_or(0, |bytes| bytes.len()),
            _ => 0,
        });
        let reads_in = mapped_bytes.sum::<usize>() <= MAX_BYTES_READ_IN;
        let result = |(ty, &register): (&Type, _)| match ty {
            Type::Plain(_) => Ok(Value::Plain(self.registers.host(register).to_constant().expect("it is no tensor"))),
            Type::Tensor(ty, _) => {
                let buffer = self.registers.buffer(register).clone();
                let buffer = if reads_in { self.read_in(buffer)? } else { buffer };
                Ok(Value::Tensor(Tensor::dense(buffer, ty.dtype, &self.shape(ty)?)?))
            }
        };
        types.iter().zip(registers).map(result).collect()
    }

    /// A copy of `buffer` if it lies in a mapped file, or else the buffer itself.
    fn read_in(&mut self, buffer: Rc<Buffer>) -> Result<Rc<Buffer>, RunError> {
        let Some(mapped) = buffer.mapped_file() else { return Ok(buffer) };
        let Machine { pools, devices, .. } = &mut *self.machine;
        Ok(match buffer.device() {
            DeviceId::Cpu => pools.borrow(mapped.to_vec().into()),
            gpu @ DeviceId::Cuda(_) => pools.borrow_as_upload(devices, gpu, mapped.to_vec().into())?,
        })
    }
}
