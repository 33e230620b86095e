//! Runs a program with `tl`.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fmt, fs, thread};

use serde_json::Value;
use tempfile::TempDir;

use crate::generate::Program;

/// A run that takes longer has hung, however busy the machine is.
const PATIENCE: Duration = Duration::from_secs(120);

/// What a program printed, or else what went wrong.
pub type Outcome = Result<String, String>;

#[derive(Clone)]
pub struct Settings {
    pub flags: String,
    /// The simulator's variables. Without them, the interpreter emulates the GPUs.
    pub simulator: Option<Vec<(&'static str, String)>>,
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.simulator.iter().flatten().try_for_each(|(name, value)| write!(f, "{name}={value} "))?;
        let (wrapper, gpu) = if self.simulator.is_some() { ("tests/cuda-sim/run ", "require") } else { ("", "off") };
        write!(f, "{wrapper}tl run FILE --gpu {gpu} {}", self.flags)
    }
}

/// A long campaign runs a copy, which the next build leaves alone.
fn tl() -> String {
    env::var("TL_RANDOM_BINARY").unwrap_or(env!("CARGO_BIN_EXE_tl").to_owned())
}

pub struct Runner(TempDir);

impl Runner {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// All on one thread of the CPU, with a kernel for each operation and nothing written in place.
    pub fn unoptimized(&self, program: &Program) -> Outcome {
        let mut command = Command::new(tl());
        command.env("TL_INTERNAL_UNOPTIMIZED", "1").args(["run", "main.tl", "--device", "cpu", "--threads", "1"]);
        self.outcome(&mut command, &program.source_for_cpu())
    }

    /// As a user would run it.
    pub fn optimized(&self, program: &Program, settings: &Settings) -> Outcome {
        let mut command = Command::new(tl());
        if let Some(variables) = &settings.simulator {
            command = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cuda-sim/run"));
            command.arg(tl()).envs(variables.iter().cloned());
        }
        command.env("TL_GPU", if settings.simulator.is_some() { "require" } else { "off" });
        command.env("TL_CACHE_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("kernel-cache"));
        command.args(["run", "main.tl", "--report", "report.json"]).args(settings.flags.split(' '));
        self.outcome(&mut command, &program.source)
    }

    /// The program's IR after `pass`, with so little GPU memory that even small uploads are large.
    pub fn ir(&self, program: &Program, pass: &str) -> Outcome {
        let flags = ["--after", pass, "--device", program.default_device, "--gpu-memory", "4K"];
        self.outcome(Command::new(tl()).args(["ir", "main.tl"]).args(flags), &program.source)
    }

    pub fn explain(&self, program: &Program) -> Outcome {
        self.outcome(
            Command::new(tl()).args(["explain", "main.tl", "--device", program.default_device]),
            &program.source,
        )
    }

    /// That of the latest optimized run, which must have succeeded.
    pub fn report(&self) -> Value {
        serde_json::from_slice(&fs::read(self.0.path().join("report.json")).unwrap()).unwrap()
    }

    fn outcome(&self, command: &mut Command, source: &str) -> Outcome {
        let errors = self.0.path().join("errors");
        fs::write(self.0.path().join("main.tl"), source).unwrap();
        command.current_dir(self.0.path()).stdout(Stdio::piped()).stderr(fs::File::create(&errors).unwrap());
        let mut child = command.spawn().unwrap();
        let (mut stdout, (sender, receiver)) = (child.stdout.take().unwrap(), mpsc::channel());
        thread::spawn(move || {
            let mut printed = String::new();
            sender.send(stdout.read_to_string(&mut printed).map(|_| printed))
        });
        let printed = receiver.recv_timeout(PATIENCE).inspect_err(|_| child.kill().unwrap());
        match (printed, child.wait().unwrap()) {
            (Err(_), _) => Err("error: it hangs".to_owned()),
            (Ok(printed), status) if status.success() => Ok(printed.unwrap()),
            (_, status) => Err(format!("{status}\n{}", fs::read_to_string(errors).unwrap())),
        }
    }
}
