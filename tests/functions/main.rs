//! The compiler as a library: functions that are compiled once and called many times, inside another program.

mod calls;
mod dependencies;
mod files;
mod gpu;
mod growth;
mod heap;
mod interrupts;

use tl::{CompiledFunction, Extent, Layout, Parameter, Session, Settings, TensorParameter};
use tl_kernels::DType;
use tl_runtime::device::DeviceId;
use tl_runtime::value::Constant;
use tl_runtime::{Environment, GpuPolicy, Machine, Tensor, Value};

const N: Extent = Extent::Symbolic(0);
const M: Extent = Extent::Symbolic(1);

fn session_of(machine: Machine, device: DeviceId) -> Session {
    let settings = Settings::new(device, machine.transfers);
    Session::new(machine, settings, |_| {})
}

fn session_on(policy: GpuPolicy, device: DeviceId, program: &str) -> Session {
    let mut session = session_of(Machine::new(policy, 1, Box::new(std::io::sink()), Environment::default()), device);
    run(&mut session, program);
    session
}

fn session(program: &str) -> Session {
    session_on(GpuPolicy::Off, DeviceId::Cpu, program)
}

#[track_caller]
fn run(session: &mut Session, program: &str) {
    session.run("main.tl", program).unwrap_or_else(|error| panic!("{}", error.render(&session.sources)));
}

#[track_caller]
fn compile(session: &mut Session, function: &str, parameters: &[Parameter]) -> CompiledFunction {
    session.compile(function, parameters).unwrap_or_else(|error| panic!("{}", error.render(&session.sources)))
}

#[track_caller]
fn call(session: &mut Session, function: &CompiledFunction, arguments: &[Value]) -> Vec<Value> {
    function.call(&mut session.machine, arguments).unwrap_or_else(|error| panic!("{}", error.render(&session.sources)))
}

fn floats_on(device: DeviceId, shape: &[Extent], layout: Layout) -> Parameter {
    Parameter::Tensor(TensorParameter { dtype: DType::F32, shape: shape.to_vec(), device, layout })
}

fn floats(shape: &[Extent], layout: Layout) -> Parameter {
    floats_on(DeviceId::Cpu, shape, layout)
}

/// 0, 1, 2 and so on.
fn counting(shape: &[usize]) -> Tensor {
    let bytes = Vec::from_iter((0..shape.iter().product()).flat_map(|count: usize| (count as f32).to_le_bytes()));
    Tensor::on_host(bytes.into(), DType::F32, shape).unwrap()
}

fn int(int: i64) -> Value {
    Value::Plain(Constant::Int(int))
}

#[track_caller]
fn tensor(value: &Value) -> &Tensor {
    let Value::Tensor(tensor) = value else { panic!("it is not a tensor") };
    tensor
}

#[track_caller]
fn elements(value: &Value) -> Vec<f32> {
    let bytes = tensor(value).as_host_tensor().unwrap().bytes;
    bytes.as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes)).collect()
}
