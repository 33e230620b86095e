//! Checks a draft's kernels and launches, on which memory safety rests.
//!
//! - Every kernel is well typed, and each launch gives it the numbers, inputs and outputs that it takes.
//! - A launch writes over an input only where its kernel allows that.
//! - A launch with constant shapes stays within its buffers. The executor checks the others at each launch.
//!
//! It does not check what [`Plan::verify`] asks of its caller. Nor does it check that a register holds what a step
//! reads from it, since the executor panics if it does not.

use tl_kernels::{DType, Kernel, Scalar, ScalarType};

use super::{Action, Argument, Block, Bounds, Destination, Draft, LaunchSite, Plan, Size, Step};
use crate::device::DeviceId;

type Verdict<T = ()> = Result<T, &'static str>;

fn require(holds: bool, otherwise: &'static str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise) }
}

impl Plan {
    /// An error is a bug in the compiler.
    ///
    /// # Safety
    /// Every step's buffers are on the device where it runs. Every element is written before it is read, and the
    /// draft's waits order each read after that write. The compiler's verifier checks the devices and the waits.
    pub unsafe fn verify(draft: Draft) -> Verdict<Self> {
        require(draft.kernels.iter().all(|kernel| kernel.is_well_typed()), "a kernel is ill typed")?;
        let Block { parameters, yielded, .. } = &draft.body;
        require(parameters.len() == draft.parameters.len(), "a parameter has no type")?;
        require(yielded.len() == draft.results.len(), "a result has no type")?;
        let bounds = draft.launches.iter().map(|site| check_site(&draft, site)).collect::<Verdict<_>>()?;
        let depth = check_block(&draft, &draft.body)?;
        Ok(Self { draft, bounds, depth })
    }
}

fn check_site(draft: &Draft, site: &LaunchSite) -> Verdict<Bounds> {
    let kernel = draft.kernels.get(site.kernel).ok_or("there is no such kernel")?;
    require(
        site.numbers.iter().map(Argument::ty).eq(kernel.numbers.iter().copied()),
        "a launch has the wrong numbers",
    )?;
    require(site.inputs.len() == kernel.inputs.len(), "a launch has the wrong inputs")?;
    require(site.outputs.len() == kernel.outputs.len(), "a launch has the wrong outputs")?;
    require(site.first_check + kernel.checks.len() <= draft.checks.len(), "a kernel's check is not described")?;
    for (output, (_, destination)) in site.outputs.iter().enumerate() {
        if let Destination::Over(input) = *destination {
            let is_allowed = input < kernel.inputs.len() && kernel.may_overwrite(input, output);
            require(is_allowed, "a launch writes over an input that its kernel still reads")?;
        }
    }
    check_bounds(kernel, site)
}

fn check_bounds(kernel: &Kernel, site: &LaunchSite) -> Verdict<Bounds> {
    let numbers: Option<Vec<Scalar>> = site.numbers.iter().map(Argument::for_bounds).collect();
    let inputs = constant_bytes(site.inputs.iter(), &kernel.inputs);
    let outputs = constant_bytes(site.outputs.iter().map(|(count, _)| count), &kernel.outputs);
    let (Some(numbers), Some(inputs), Some(outputs)) = (numbers, inputs, outputs) else { return Ok(Bounds::AtLaunch) };
    let on_cpu = site.device == DeviceId::Cpu;
    require(kernel.stays_in_bounds(&numbers, &inputs, &outputs, on_cpu), "a kernel would leave its buffers")?;
    Ok(Bounds::Checked(inputs))
}

/// The size of each buffer, if all of them are constant.
fn constant_bytes<'a>(counts: impl Iterator<Item = &'a Size>, dtypes: &[DType]) -> Option<Vec<usize>> {
    let bytes =
        |(count, dtype): (&Size, &DType)| usize::try_from(count.evaluate(|_| None)?).ok()?.checked_mul(dtype.bytes());
    counts.zip(dtypes).map(bytes).collect()
}

impl Argument {
    fn ty(&self) -> ScalarType {
        match self {
            Self::Size(_) => ScalarType::I64,
            Self::Number(_, ty) => *ty,
        }
    }

    /// Its value, if it is constant. Only an `i64` can be an extent, a stride or an offset, so zero serves for others.
    fn for_bounds(&self) -> Option<Scalar> {
        match self {
            Self::Size(size) => size.evaluate(|_| None).map(Scalar::I64),
            Self::Number(_, ScalarType::I64) => None,
            Self::Number(_, ty) => Some(Scalar::I64(0).cast(*ty)),
        }
    }
}

/// Gives the depth to which blocks nest, counting this one.
fn check_block(draft: &Draft, block: &Block) -> Verdict<usize> {
    block.steps.iter().try_fold(1, |depth, step| Ok(depth.max(1 + check_step(draft, step)?)))
}

fn check_step(draft: &Draft, step: &Step) -> Verdict<usize> {
    if let Action::Launch(position) = step.action {
        let site = draft.launches.get(position).ok_or("there is no such launch site")?;
        require(step.operands.len() >= site.inputs.len(), "a launch lacks an operand")?;
        require(step.results.len() == site.outputs.len(), "a launch lacks a result")?;
    }
    step.action.blocks().try_fold(0, |depth, block| Ok(depth.max(check_block(draft, block)?)))
}

#[cfg(test)]
mod tests;
