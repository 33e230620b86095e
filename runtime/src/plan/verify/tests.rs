//! Plans that would leave their buffers are refused: before they are loaded if they can be, and else at the launch.

use std::sync::Arc;

use tl_kernels::{Affine, DType, Dim, Form, Kernel, Load, Node, NodeId, ScalarType, Store};

use crate::device::DeviceId;
use crate::plan::{
    Action, Argument, Block, Destination, Draft, LaunchSite, Origin, Plan, Register, Size, Step, TensorType, Type,
};
use crate::value::{Constant, Kind};
use crate::{GpuPolicy, Machine, Tensor, Value};

const OFFSET: Register = Register(0);
const SOURCE: Register = Register(1);
const RESULT: Register = Register(2);

fn constant(count: i128) -> Size {
    Size(vec![(count, Vec::new())])
}

fn bytes(count: i128) -> Type {
    Type::Tensor(TensorType { dtype: DType::U8, shape: vec![constant(count)] }, DeviceId::Cpu)
}

/// `(int, u8[8]) -> u8[4]`, which copies the four elements from `offset` on.
fn slice(offset: Size, destination: Destination) -> Result<Plan, &'static str> {
    let at = |offset| Affine { offset, strides: vec![Dim::Const(1)] };
    let kernel = Kernel {
        inputs: vec![DType::U8],
        outputs: vec![DType::U8],
        numbers: vec![ScalarType::I64],
        axes: vec![Dim::Const(4)],
        form: Form::Map,
        body: vec![Node::Load(Load { input: 0, at: at(Dim::Number(0)), shift: None, guard: None })],
        stores: vec![Store { output: 0, at: at(Dim::Const(0)), value: NodeId(0), per_row: false }],
        checks: Vec::new(),
    };
    let site = LaunchSite {
        kernel: 0,
        device: DeviceId::Cpu,
        numbers: vec![Argument::Size(offset)],
        inputs: vec![constant(8)],
        outputs: vec![(constant(4), destination)],
        first_check: 0,
        lines: Vec::new(),
        line: 1,
        origin: Origin(0),
    };
    let (operands, results) = (vec![SOURCE], vec![RESULT]);
    let launch = Step { action: Action::Launch(0), operands, moved: Vec::new(), results, origin: Origin(0) };
    let draft = Draft {
        registers: 3,
        kernels: vec![Arc::new(kernel)],
        launches: vec![site],
        parameters: vec![Type::Plain(Kind::Int), bytes(8)],
        results: vec![bytes(4)],
        body: Block { parameters: vec![OFFSET, SOURCE], steps: vec![launch], yielded: vec![RESULT], moved: Vec::new() },
        ..Draft::default()
    };
    // SAFETY: everything is on the CPU, and the kernel writes all of its output.
    unsafe { Plan::verify(draft) }
}

fn call(plan: Plan, offset: i64, length: u8) -> Result<Vec<u8>, String> {
    let mut machine = Machine::new(GpuPolicy::Off, 1, Box::new(std::io::sink()), Default::default());
    let function = machine.load(plan).unwrap();
    let source = Tensor::on_host(Vec::from_iter(0..length).into(), DType::U8, &[length.into()]).unwrap();
    let results = machine.call(&function, &[Value::Plain(Constant::Int(offset)), Value::Tensor(source)]);
    let [Value::Tensor(result)] = &results.map_err(|failure| failure.error.message)?[..] else { panic!() };
    Ok(result.as_host_tensor().unwrap().bytes.to_vec())
}

#[test]
fn constant_shapes_are_checked_once() {
    assert_eq!(call(slice(constant(4), Destination::Fresh).unwrap(), 0, 8), Ok(vec![4, 5, 6, 7]));
    for offset in [5, -1] {
        assert_eq!(slice(constant(offset), Destination::Fresh).err(), Some("a kernel would leave its buffers"));
    }
}

#[test]
fn other_shapes_are_checked_at_launch() {
    let plan = || slice(Size(vec![(1, vec![OFFSET])]), Destination::Fresh).unwrap();
    assert_eq!(call(plan(), 4, 8), Ok(vec![4, 5, 6, 7]));
    for offset in [5, -1, i64::MAX, i64::MIN] {
        assert!(call(plan(), offset, 8).unwrap_err().contains("would leave its tensors' memory"), "{offset}");
    }
}

#[test]
fn an_argument_that_is_too_short_is_refused() {
    let refusal = call(slice(constant(4), Destination::Fresh).unwrap(), 0, 7);
    assert_eq!(refusal.unwrap_err(), "argument 1 does not have its parameter's type");
}

#[test]
fn an_input_that_is_read_elsewhere_is_not_overwritten() {
    assert!(slice(constant(4), Destination::Over(0)).err().unwrap().contains("writes over an input"));
}
