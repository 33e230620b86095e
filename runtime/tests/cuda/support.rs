//! Runs tests in the simulator, and samples on a GPU.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{env, ptr, slice, thread};

use tl_kernels::cuda::{self, Bindings, Source, Target, TooLarge, Variant};
use tl_kernels::samples::Sample;
use tl_kernels::{Kernel, Scalar};
use tl_runtime::cuda::Gpu;
use tl_runtime::device::{Address, Device, Dispatch, Memory, Stream};

/// Set in a test's second process, which the first one started.
const SECOND_PROCESS: &str = "TL_TEST_SECOND_PROCESS";
const ANSWER: &str = "answer: ";

/// The current test again, in a process of its own in the simulator. The simulator's settings, and the places that
/// libraries are loaded from, are fixed when a process starts.
#[derive(Clone, Default)]
pub struct Rerun {
    /// Arguments for `env`, which runs after the simulator's script has set its own variables.
    removed: Vec<String>,
    set: Vec<String>,
}

impl Rerun {
    /// In a second process, does `work` and ends the test. In the first, gives a way to start such processes.
    pub fn of(work: impl FnOnce() -> String) -> Option<Self> {
        if env::var_os(SECOND_PROCESS).is_some() {
            println!("\n{ANSWER}{}", work());
            return None;
        }
        Some(Self::default().with("TL_CACHE_DIR", env!("CARGO_TARGET_TMPDIR")).with(SECOND_PROCESS, "1"))
    }

    pub fn with(&self, name: &str, value: impl AsRef<OsStr>) -> Self {
        let mut rerun = self.clone();
        rerun.set.push(format!("{name}={}", value.as_ref().display()));
        rerun
    }

    pub fn without(&self, name: &str) -> Self {
        let mut rerun = self.clone();
        rerun.removed.push(format!("--unset={name}"));
        rerun.set.retain(|setting| !setting.starts_with(&format!("{name}=")));
        rerun
    }

    /// The first line of what `work` gave.
    pub fn answer(&self) -> String {
        let mut command = simulator();
        command.arg("env").args(&self.removed).args(&self.set).arg(env::current_exe().unwrap());
        let output = output_of(command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]));
        output.lines().find_map(|line| line.strip_prefix(ANSWER)).expect("the test ran again").into()
    }
}

/// Runs a test in the simulator, with these variables set.
pub fn simulated(settings: &[(&str, &str)], test: impl FnOnce()) {
    let work = || {
        test();
        String::new()
    };
    if let Some(rerun) = Rerun::of(work) {
        settings.iter().fold(rerun, |rerun, (name, value)| rerun.with(name, value)).answer();
    }
}

fn simulator() -> Command {
    Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/cuda-sim/run"))
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{}\n{stdout}\n{stderr}", output.status);
    stdout.into()
}

/// The first path in a variable that the simulator's script sets.
pub fn simulator_path(variable: &str) -> PathBuf {
    env::split_paths(output_of(simulator().args(["printenv", variable])).trim_end()).next().unwrap()
}

pub fn kernels_of(samples: &[Sample]) -> Vec<Arc<Kernel>> {
    samples.iter().map(|sample| Arc::new(sample.kernel.clone())).collect()
}

/// Device memory of exactly this size, so that the simulator sees an access just past its end.
pub struct Buffer {
    pub address: Address,
    bytes: usize,
}

impl Buffer {
    pub fn upload(gpu: &mut Gpu, contents: &[u8]) -> Self {
        let buffer = Self { address: gpu.allocate(Memory::Own, contents.len().max(1)).unwrap(), bytes: contents.len() };
        buffer.with_staging(gpu, |gpu, pinned| {
            // SAFETY: the staging buffer is fresh, and as long as `contents`.
            unsafe { ptr::copy_nonoverlapping(contents.as_ptr(), pinned as *mut u8, contents.len()) };
            // SAFETY: both are that long, and nothing uses them until the copy has been waited for.
            unsafe { gpu.copy(Stream::Upload, pinned, buffer.address, buffer.bytes) }.unwrap();
            let uploaded = gpu.record(Stream::Upload).unwrap();
            gpu.synchronize(&uploaded).unwrap();
        });
        buffer
    }

    /// The contents once the kernels queued so far have run.
    pub fn download(&self, gpu: &mut Gpu) -> Vec<u8> {
        self.with_staging(gpu, |gpu, pinned| {
            let computed = gpu.record(Stream::Compute).unwrap();
            gpu.wait(Stream::Download, &computed).unwrap();
            // SAFETY: both are that long, and the copy is ordered after the kernels and waited for.
            unsafe { gpu.copy(Stream::Download, self.address, pinned, self.bytes) }.unwrap();
            let downloaded = gpu.record(Stream::Download).unwrap();
            gpu.synchronize(&downloaded).unwrap();
            // SAFETY: the copy has filled it.
            unsafe { slice::from_raw_parts(pinned as *const u8, self.bytes) }.to_vec()
        })
    }

    fn with_staging<T>(&self, gpu: &mut Gpu, copy: impl FnOnce(&mut Gpu, Address) -> T) -> T {
        let pinned = gpu.allocate(Memory::Pinned, self.bytes.max(1)).unwrap();
        let result = copy(gpu, pinned);
        // SAFETY: the copy has been waited for.
        unsafe { gpu.release(Memory::Pinned, pinned, self.bytes.max(1)) };
        result
    }
}

/// A sample's launch, queued on a GPU.
pub struct Queued {
    /// Each with the bytes before the sample's own.
    buffers: Vec<(Buffer, usize)>,
    /// Positions in `buffers`.
    outputs: Vec<usize>,
}

impl Queued {
    pub fn launch(gpu: &mut Gpu, sample: &Sample, first_check: usize) -> Self {
        Self::launch_at(gpu, sample, first_check, |_| 0)
    }

    /// With each buffer, in the order of the inputs and then the outputs, `skip` bytes into its allocation.
    pub fn launch_at(gpu: &mut Gpu, sample: &Sample, first_check: usize, skip: impl Fn(usize) -> usize) -> Self {
        let upload = |gpu: &mut Gpu, buffer, contents: &[u8]| {
            (Buffer::upload(gpu, &[&vec![0; skip(buffer)], contents].concat()), skip(buffer))
        };
        let address = |(buffer, skipped): &(Buffer, usize)| buffer.address + *skipped as Address;
        let kernel = &gpu.prepare(&kernels_of(slice::from_ref(sample))).unwrap()[0];
        let mut buffers: Vec<_> =
            sample.inputs.iter().enumerate().map(|(input, bytes)| upload(gpu, input, bytes)).collect();
        let inputs: Vec<_> = buffers.iter().map(address).collect();
        let mut places = Vec::new();
        for (output, contents) in sample.outputs.iter().enumerate() {
            let shared = sample.in_place.iter().find(|pair| pair.1 == output).map(|pair| pair.0);
            places.push(shared.unwrap_or(buffers.len()));
            buffers.extend(shared.is_none().then(|| upload(gpu, inputs.len() + output, contents)));
        }
        let outputs: Vec<_> = places.iter().map(|place| address(&buffers[*place])).collect();
        let dispatch = Dispatch { kernel, inputs: &inputs, outputs: &outputs, numbers: &sample.numbers, first_check };
        // SAFETY: a sample's buffers hold all that its kernel reaches, and they are released only after a wait.
        unsafe { gpu.launch(&dispatch) }.unwrap_or_else(|error| panic!("{}: {error:?}", sample.name));
        Self { buffers, outputs: places }
    }

    pub fn outputs(self, gpu: &mut Gpu) -> Vec<Vec<u8>> {
        let outputs = self.outputs.iter().map(|place| &self.buffers[*place]);
        let outputs = outputs.map(|(buffer, skipped)| buffer.download(gpu).split_off(*skipped)).collect();
        gpu.finish().unwrap();
        for (buffer, _) in self.buffers {
            // SAFETY: the GPU is idle.
            unsafe { gpu.release(Memory::Own, buffer.address, buffer.bytes.max(1)) };
        }
        outputs
    }
}

/// Holds each sample's run on the first GPU to the reference.
pub fn assert_all_match(samples: &[Sample]) {
    assert_all_match_on(&mut Gpu::open(0, &Default::default()).unwrap(), samples);
}

pub fn assert_all_match_on(gpu: &mut Gpu, samples: &[Sample]) {
    gpu.prepare(&kernels_of(samples)).unwrap();
    for sample in samples {
        // The simulator ends the process when it finds a fault, so the name has to come first.
        eprintln!("{}", sample.name);
        let outputs = Queued::launch(gpu, sample, 0).outputs(gpu);
        sample.assert_matches(&outputs, gpu.take_fault().unwrap());
    }
}

pub fn source(kernel: &Kernel) -> Source {
    cuda::source(kernel, Target::MODERN, Variant::All)
}

pub fn launches_of(kernel: &Kernel, numbers: &[Scalar]) -> Result<Vec<cuda::Launch>, TooLarge> {
    let (inputs, outputs) = (&vec![0; kernel.inputs.len()], &vec![0; kernel.outputs.len()]);
    cuda::launches(kernel, Target::MODERN, &Bindings { inputs, outputs, numbers, fault: 0, first_check: 0, scratch: 0 })
}

/// Runs the samples of each group, having checked that they use the entry points that it names.
pub fn assert_strategies(groups: Vec<(&str, Vec<Sample>)>) {
    for (expected, samples) in &groups {
        for sample in samples {
            let launches = launches_of(&sample.kernel, &sample.numbers).unwrap();
            let mut entries: Vec<_> = launches.iter().map(|launch| launch.entry).collect();
            entries.dedup();
            assert_eq!(entries.join(" "), *expected, "{}", sample.name);
        }
    }
    assert_all_match(&groups.into_iter().flat_map(|(_, samples)| samples).collect::<Vec<_>>());
}
