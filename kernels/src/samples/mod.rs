//! Kernels with their inputs, on which tests compare each back end with [`crate::reference`].

pub mod attention;
mod builder;
pub mod convolutions;
pub mod maps;
pub mod products;
pub mod routines;
pub mod rows;

pub use builder::Builder;

use crate::{DType, Fault, Form, Kernel, Member, Scalar, ScalarType, reference};

/// One launch of a kernel.
#[derive(Clone, Debug)]
pub struct Sample {
    pub name: String,
    pub kernel: Kernel,
    pub inputs: Vec<Vec<u8>>,
    /// What each output holds before the launch. Elements that are not stored must keep it.
    pub outputs: Vec<Vec<u8>>,
    pub numbers: Vec<Scalar>,
    /// `(input, output)` pairs that start out equal, and that a test should give the same memory.
    pub in_place: Vec<(usize, usize)>,
    /// The size of the terms that may cancel in a result, which rounding errors are relative to.
    pub magnitude: f64,
    /// Whether results must have the reference's bits, except that any NaN will do for another.
    pub is_exact: bool,
}

/// Every form, node, operation and dtype, at sizes that a simulated GPU runs in moments.
pub fn all() -> Vec<Sample> {
    [maps::all(), rows::all(), products::all(), attention::all(), routines::all()].concat()
}

/// The reference evaluator's results for a sample.
pub struct Expected<'a> {
    sample: &'a Sample,
    outputs: Vec<Vec<u8>>,
    faults: Vec<Fault>,
}

impl Sample {
    /// The samples as one launch of a [`Form::Parallel`].
    pub fn parallel(members: &[Self]) -> Self {
        let kernel = Kernel::parallel(members.iter().map(|member| member.kernel.clone().into()).collect());
        let in_place = members.iter().zip(kernel.members()).flat_map(|(sample, Member { inputs, outputs, .. })| {
            sample.in_place.iter().map(move |(input, output)| (inputs.start + input, outputs.start + output))
        });
        Self {
            name: Vec::from_iter(members.iter().map(|member| &member.name[..])).join(" beside "),
            inputs: members.iter().flat_map(|member| member.inputs.clone()).collect(),
            outputs: members.iter().flat_map(|member| member.outputs.clone()).collect(),
            numbers: members.iter().flat_map(|member| member.numbers.clone()).collect(),
            in_place: in_place.collect(),
            magnitude: members.iter().map(|member| member.magnitude).fold(0.0, f64::max),
            is_exact: false,
            kernel,
        }
    }

    pub fn expected(&self) -> Expected<'_> {
        let inputs: Vec<&[u8]> = self.inputs.iter().map(Vec::as_slice).collect();
        let mut outputs = self.outputs.clone();
        let faults = reference::run(&self.kernel, &inputs, &mut outputs, &self.numbers);
        Expected { sample: self, outputs, faults }
    }

    /// Panics unless a launch's results are the reference's, up to rounding.
    pub fn assert_matches(&self, outputs: &[Vec<u8>], fault: Option<Fault>) {
        self.expected().assert_matches(outputs, fault);
    }
}

impl Expected<'_> {
    /// Panics unless a launch's results are these, up to rounding.
    pub fn assert_matches(&self, outputs: &[Vec<u8>], fault: Option<Fault>) {
        let Sample { name, kernel, .. } = self.sample;
        let fault_is_right = fault.map_or(self.faults.is_empty(), |fault| self.faults.contains(&fault));
        assert!(fault_is_right, "{name}: got {fault:?}, expected {:?}\n{kernel}", self.faults.first());
        let sizes = |outputs: &[Vec<u8>]| outputs.iter().map(Vec::len).collect::<Vec<_>>();
        assert_eq!(sizes(outputs), sizes(&self.outputs), "{name}: the sizes of the outputs");
        // A routine's other outputs are its work space.
        let results = if matches!(kernel.form, Form::Routine(_)) { 1 } else { kernel.outputs.len() };
        for (output, &dtype) in kernel.outputs[..results].iter().enumerate() {
            let [got, expected] = [outputs, &self.outputs].map(|all| all[output].chunks(dtype.bytes()));
            for (element, (got, expected)) in got.zip(expected).enumerate() {
                assert!(
                    got == expected || is_close(dtype, got, expected, self.sample),
                    "{name}: out{output}[{element}] is {}, expected {}\n{kernel}",
                    dtype.read(got),
                    dtype.read(expected),
                );
            }
        }
    }
}

fn is_close(dtype: DType, got: &[u8], expected: &[u8], Sample { magnitude, is_exact, .. }: &Sample) -> bool {
    let (relative, least) = match dtype {
        DType::F16 => (1e-3, 1e-7),
        DType::BF16 => (8e-3, 1e-40),
        DType::F32 => (6e-7, 3e-45),
        DType::F64 => (2e-15, 1e-323),
        _ => return false,
    };
    let [got, expected] = [got, expected].map(|bytes| f64::from_bits(dtype.read(bytes).cast(ScalarType::F64).bits()));
    let is_near = expected.is_finite() && (got - expected).abs() <= relative * (expected.abs() + magnitude) + least;
    (is_near && !is_exact) || (got.is_nan() && expected.is_nan())
}
