//! Compiled functions on the simulator's GPU.

use std::process::Command;
use std::rc::Rc;
use std::{env, thread};

use tl::Layout;
use tl_kernels::DType;
use tl_runtime::device::DeviceId;
use tl_runtime::{GpuPolicy, Tensor, Value};

use crate::{M, N, call, compile, counting, elements, floats, floats_on, session_on, tensor};

const GPU: DeviceId = DeviceId::Cuda(0);
const IS_SIMULATED: &str = "TL_TEST_SECOND_PROCESS";

/// Runs the current test again in a process of its own, where the simulator is the driver.
fn simulated(test: impl FnOnce()) {
    if env::var_os(IS_SIMULATED).is_some() {
        return test();
    }
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cuda-sim/run"));
    command.arg(env::current_exe().unwrap()).args(["--exact", thread::current().name().unwrap()]);
    let output = command.env(IS_SIMULATED, "1").env("TL_CACHE_DIR", env!("CARGO_TARGET_TMPDIR")).output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success() && stdout.contains("1 passed"), "{stdout}\n{stderr}");
}

#[test]
fn calls_with_changing_sizes_compile_no_kernel_and_take_no_more_memory() {
    simulated(|| {
        let mut session = session_on(GpuPolicy::Require, GPU, "let w = tensor(2.0)\nfn f(x) => (x * w).sum(1).cpu()");
        let f = compile(&mut session, "f", &[floats(&[N, M], Layout::Strided)]);
        let (storage, before) = (counting(&[100]), session.machine.compile_counts());
        assert!(before.compiled + before.cached > 0);
        let mut capacities = Vec::new();
        for _ in 0..3 {
            for (rows, columns) in [(1, 9), (7, 3), (0, 4), (10, 10)] {
                let transposed = storage.as_strided(&[rows, columns], &[1, rows as i64], 0).unwrap();
                let sum = |row: usize| (0..columns).map(|column| 2 * (row + column * rows)).sum::<usize>() as f32;
                let results = call(&mut session, &f, &[Value::Tensor(transposed)]);
                assert_eq!(elements(&results[0]), Vec::from_iter((0..rows).map(sum)));
            }
            capacities.push(session.machine.capacity(GPU).unwrap());
        }
        assert_eq!(session.machine.compile_counts(), before);
        assert_eq!(session_on(GpuPolicy::Require, GPU, "").machine.compile_counts(), Default::default());
        assert_eq!(capacities[0], capacities[2]);
    });
}

#[test]
fn gpu_memory_outlives_its_machine_and_can_be_lent_to_another() {
    simulated(|| {
        let mut other = session_on(GpuPolicy::Require, GPU, "");
        let f = compile(&mut other, "fn(x) => (x + 1).cpu()", &[floats_on(GPU, &[N], Layout::Strided)]);
        let free_before = other.machine.capacity(GPU).unwrap();
        let owner = {
            let mut session = session_on(GpuPolicy::Require, GPU, "");
            let make = compile(&mut session, "fn() => arange(8.0) * 10", &[]);
            tensor(&call(&mut session, &make, &[])[0]).clone()
        };
        let refusal = f.call(&mut other.machine, &[Value::Tensor(owner.clone())]).err().unwrap();
        assert!(refusal.render(&other.sources).contains("on another machine's cuda(0)"));

        // SAFETY: these are the last seven elements of a finished result, which the owner keeps.
        let lent = unsafe { Tensor::on_gpu(0, (owner.address() + 4, 28), Rc::new(owner), DType::F32, &[7]) };
        let view = lent.unwrap().as_strided(&[3], &[-2], 6).unwrap();
        assert_eq!(elements(&call(&mut other, &f, &[Value::Tensor(view)])[0]), [71.0, 51.0, 31.0]);
        assert_eq!(other.machine.capacity(GPU).unwrap(), free_before);
    });
}
