//! The flags that say how programs are compiled and run, whichever file or entry they come from.

use std::io::{self, Write};
use std::num::NonZeroU16;
use std::{env, thread};

use clap::{Args, ValueEnum};
use tl_runtime::device::DeviceId;
use tl_runtime::{Environment, GpuPolicy, Machine, Pinning, Transfers};

use crate::passes::Settings;

#[derive(Args, Clone)]
pub struct Flags {
    /// Where tensors without an annotation are: cpu, cuda, cuda:N, or auto for cuda where a GPU works
    #[arg(long, env = "TL_DEVICE", default_value = "cpu", value_parser = default_device)]
    pub device: DefaultDevice,
    /// What to do about the parts that are meant for a GPU
    #[arg(long, env = "TL_GPU", default_value = "auto")]
    pub gpu: Gpu,
    /// The most that tensors may take on each GPU, as in 300M or 8G [default: what is free]
    #[arg(long, value_name = "SIZE", value_parser = memory_size)]
    pub gpu_memory: Option<usize>,
    /// Which host memory is page-locked, to measure what that gains
    #[arg(long, default_value = "auto")]
    pub pin: Pin,
    /// Whether copies run under kernels, to measure what that gains
    #[arg(long, default_value = "on")]
    pub overlap: Overlap,
    /// How many threads CPU kernels may use [default: one for each core]
    #[arg(long, value_name = "N", value_parser = thread_count)]
    pub threads: Option<NonZeroU16>,
    /// The seed for random numbers, until the program calls `seed`
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    pub seed: i64,
}

impl Flags {
    /// A machine whose `print` writes to standard output.
    pub fn machine(&self, environment: Environment) -> Machine {
        self.machine_printing_to(Box::new(io::stdout()), environment)
    }

    pub fn machine_printing_to(&self, output: Box<dyn Write>, environment: Environment) -> Machine {
        let policy = match self.gpu {
            Gpu::Auto => GpuPolicy::Auto,
            Gpu::Require => GpuPolicy::Require,
            Gpu::Off => GpuPolicy::Off,
        };
        let threads = self.threads.map_or_else(core_count, |threads| threads.get().into());
        let mut machine = Machine::new(policy, threads, output, environment);
        machine.seed(self.seed);
        let pinning = match self.pin {
            Pin::Auto => Pinning::Auto,
            Pin::All => Pinning::All,
            Pin::None => Pinning::None,
        };
        machine.transfers = Transfers { pinning, overlaps: self.overlap == Overlap::On, gpu_memory: self.gpu_memory };
        machine
    }

    /// The compiler's settings for programs that will run on `machine`.
    pub fn settings(&self, machine: &mut Machine) -> Settings {
        let default_device = match self.device {
            DefaultDevice::Auto => machine.best_device(),
            DefaultDevice::Fixed(device) => device,
        };
        // The variable is for the random tests, and is promised to nobody.
        let optimizes = env::var_os("TL_INTERNAL_UNOPTIMIZED").is_none();
        Settings { optimizes, ..Settings::new(default_device, machine.transfers) }
    }
}

pub fn core_count() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

#[derive(Clone, Copy)]
pub enum DefaultDevice {
    Auto,
    Fixed(DeviceId),
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Gpu {
    /// Run the parts for a missing GPU on the CPU, and say so
    Auto,
    /// Fail if a GPU is missing, with the cause
    Require,
    /// Run them on the CPU, silently
    Off,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Pin {
    /// A bounded pool that copies pass through, and `@pinned` tensors
    Auto,
    /// Also every tensor that the CPU computes
    All,
    /// Nothing, so every copy holds up the host
    None,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Overlap {
    On,
    Off,
}

fn thread_count(text: &str) -> Result<NonZeroU16, &'static str> {
    text.parse().or(Err("write a whole number from 1 to 65535"))
}

fn memory_size(text: &str) -> Result<usize, &'static str> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let power = ["", "K", "M", "G", "T"].iter().position(|known| *known == unit);
    let bytes = digits.parse::<usize>().ok().zip(power).and_then(|(count, power)| count.checked_mul(1 << (10 * power)));
    bytes.filter(|&bytes| bytes > 0).ok_or("write a whole number above 0 and then K, M, G or T, as in 300M or 8G")
}

fn default_device(text: &str) -> Result<DefaultDevice, &'static str> {
    let ordinal = text.strip_prefix("cuda:").filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()));
    match (text, ordinal.and_then(|digits| digits.parse().ok())) {
        ("auto", _) => Ok(DefaultDevice::Auto),
        ("cpu", _) => Ok(DefaultDevice::Fixed(DeviceId::Cpu)),
        ("cuda", _) => Ok(DefaultDevice::Fixed(DeviceId::Cuda(0))),
        (_, Some(ordinal)) => Ok(DefaultDevice::Fixed(DeviceId::Cuda(ordinal))),
        _ => Err("write cpu, cuda, auto, or cuda:N with the number of a GPU"),
    }
}
