//! A function of the user's, compiled for some parameters and loaded on a machine.

use tl_runtime::{Machine, Value};

use super::Executable;
use crate::elaborate::{Parameter, Structure};
use crate::library::Observation;
use crate::source::Diagnostic;

/// It can be called any number of times, and no call compiles anything.
pub struct CompiledFunction {
    pub(super) executable: Executable,
    pub(super) parameters: Vec<Parameter>,
    /// The session's tensors that it reads, as they were when it was compiled.
    pub(super) captured: Vec<Value>,
    /// That of what it returns.
    pub(super) structure: Structure,
    pub(super) observations: Vec<Observation>,
}

impl CompiledFunction {
    /// Whether the files that were looked at to compile it still have the same types and texts.
    pub(super) fn is_current(&self, machine: &Machine) -> bool {
        self.observations.iter().all(|observation| observation.still_holds(&*machine.environment().files))
    }

    /// Gives the tensors, numbers and strings in what the function returns, in order. Arguments are read in place and
    /// never written. The results are the caller's, and may outlive the machine.
    pub fn call(&self, machine: &mut Machine, arguments: &[Value]) -> Result<Vec<Value>, Diagnostic> {
        if arguments.len() != self.parameters.len() {
            let (wanted, given) = (self.parameters.len(), arguments.len());
            return Err(Diagnostic::error(format!("the function was compiled for {wanted} arguments, not {given}")));
        }
        let (mut symbols, mut flat) =
            (Vec::new(), Vec::with_capacity(self.executable.function.plan().parameters.len()));
        for (position, (parameter, argument)) in self.parameters.iter().zip(arguments).enumerate() {
            parameter
                .flatten(argument, &mut symbols, &mut flat)
                .ok_or_else(|| mismatch(position, parameter, argument))?;
        }
        flat.extend_from_slice(&self.captured);
        self.executable.call(machine, &flat)
    }
}

fn mismatch(position: usize, parameter: &Parameter, argument: &Value) -> Diagnostic {
    let given = match argument {
        Value::Plain(plain) => plain.kind().to_string(),
        Value::Tensor(tensor) => {
            let layout = if tensor.is_dense() { "" } else { "strided " };
            format!("{layout}{}{:?} @{}", tensor.dtype(), tensor.shape(), tensor.device())
        }
    };
    Diagnostic::error(format!("argument {} must be {parameter}, but it is {given}", position + 1))
        .help("compile the function again for these arguments")
}
