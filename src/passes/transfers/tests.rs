//! Every wait in the plans of the placement tests is needed: the verifier objects when any one of them is taken out.

use std::path::Path;
use std::rc::Rc;

use tl_formats::Disk;
use tl_runtime::device::DeviceId;

use crate::elaborate::{Options, elaborate};
use crate::ir::{Function, Op, Schedule, Stage, verify};
use crate::passes::{PIPELINE, Settings};
use crate::source::Sources;

fn plan(path: &Path, default_device: DeviceId, gpu_memory: Option<usize>) -> Function {
    let mut sources = Sources::default();
    let file = sources.read(path).unwrap();
    let environment = Rc::new(Disk::default()).environment();
    let elaborated =
        elaborate(&mut sources, file, &Options { default_device, arguments: Vec::new(), environment, recovers: false });
    let mut function = elaborated.unwrap_or_else(|_| panic!("{} does not compile", path.display())).function;
    for pass in PIPELINE {
        (pass.run)(
            &mut function,
            &Settings { default_device, overlaps: true, gpu_memory, free_gpu_memory: None, optimizes: true },
        );
    }
    function
}

/// `function` without the event at this position among all that are waited for, if there are so many.
fn without_wait(function: &Function, position: usize) -> Option<Function> {
    let (mut function, mut seen) = (function.clone(), 0);
    function.body.rewrite(&mut |block| {
        let is_wait = |op: &Op| matches!(op, Op::Schedule(Schedule::Wait(..) | Schedule::Sync(_)));
        for wait in block.instructions.iter_mut().filter(|wait| is_wait(&wait.op)) {
            wait.operands.retain(|_| {
                seen += 1;
                seen != position + 1
            });
        }
        block
            .instructions
            .retain(|wait| !matches!(wait.op, Op::Schedule(Schedule::Wait(..))) || !wait.operands.is_empty());
    });
    (position < seen).then_some(function)
}

#[test]
fn no_wait_can_be_taken_out() {
    let folders = ["programs/placement", "programs/plan", "golden/transfers", "golden/prefetch"];
    let folders = folders.map(|folder| Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(folder));
    let files = folders.iter().flat_map(|folder| folder.read_dir().unwrap()).map(|entry| entry.unwrap().path());
    let mut waits = 0;
    for path in files.filter(|path| path.extension().is_some_and(|extension| extension == "tl")) {
        for (device, budget) in [(DeviceId::Cpu, Some(256 << 10)), (DeviceId::Cuda(0), None)] {
            let function = plan(&path, device, budget);
            assert_eq!(verify(&function, Stage::Scheduled), Ok(()), "{}", path.display());
            for (position, broken) in (0..).map_while(|position| without_wait(&function, position)).enumerate() {
                let objects = verify(&broken, Stage::Scheduled)
                    .is_err_and(|found| found[0].rule.contains("no wait for its writer"));
                assert!(objects, "wait {position} of {} on {device} is needless", path.display());
                waits += 1;
            }
        }
    }
    assert!(waits > 300, "only {waits}");
}
