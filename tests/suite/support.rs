//! Runs the `tl` binary as a user would, on the CPU or against the simulated GPUs.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Once;

use tempfile::TempDir;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backend {
    /// The interpreter emulates every GPU.
    Cpu,
    /// Real NVRTC and the simulated driver, with `cuda` as the default device.
    Simulator,
}

pub struct Outcome {
    pub status: Option<i32>,
    pub signal: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// The output of a command that must have succeeded without a word on stderr.
    #[track_caller]
    pub fn printed(self) -> String {
        assert!(self.status == Some(0) && self.stderr.is_empty(), "status {:?}\n{}", self.status, self.stderr);
        self.stdout
    }
}

/// A trial for each of these functions, named after it and its module.
macro_rules! named_trials {
    ($($test:ident),* $(,)?) => {
        vec![$(libtest_mimic::Trial::test(concat!(module_path!(), "::", stringify!($test)), || {
            $test();
            Ok(())
        })),*]
    };
}
pub(crate) use named_trials;

/// A folder that lasts as long as one test.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With `source` as `main.tl`.
    pub fn with_program(source: &str) -> Self {
        let scratch = Self::new();
        std::fs::write(scratch.path().join("main.tl"), source).unwrap();
        scratch
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_slice(&std::fs::read(self.path().join(name)).unwrap()).unwrap()
    }
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// `tl`, with nothing in its environment that the person who runs the tests may have set.
pub fn tl(backend: Backend) -> Command {
    let binary = env!("CARGO_BIN_EXE_tl");
    let (mut command, device, gpu) = match backend {
        Backend::Cpu => (Command::new(binary), "cpu", "off"),
        Backend::Simulator => (Command::new(root().join("tests/cuda-sim/run")), "cuda", "require"),
    };
    if backend == Backend::Simulator {
        // Its first use says on stderr that it is being set up, which no test should see.
        static SET_UP: Once = Once::new();
        SET_UP.call_once(|| assert!(Command::new(command.get_program()).arg("true").status().unwrap().success()));
        command.arg(binary);
    }
    command.env("TL_DEVICE", device).env("TL_GPU", gpu).current_dir(root()).stdin(Stdio::null());
    command.env("TL_CACHE_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("kernel-cache"));
    command
}

/// A line of bash in `scratch`, with `tl` on its path and the CPU emulating every GPU.
pub fn shell(scratch: &Scratch, line: &str) -> Command {
    let (tl, mut bash) = (tl(Backend::Cpu), Command::new("bash"));
    let path =
        format!("{}:{}", Path::new(tl.get_program()).parent().unwrap().display(), std::env::var("PATH").unwrap());
    bash.envs(tl.get_envs().filter_map(|(name, value)| Some((name, value?)))).env("PATH", path);
    bash.args(["-c", line]).current_dir(scratch.path()).stdin(Stdio::null());
    bash
}

/// As [`shell`], with 4 GiB of memory. The seconds of CPU time guard against a hang, however busy the machine is.
pub fn capped(scratch: &Scratch, seconds: u32, line: &str) -> Command {
    shell(scratch, &format!("ulimit -c 0 -v {} -t {seconds}; exec {line}", 4 << 20))
}

/// All that such a line writes to a terminal, which util-linux's `script` provides.
pub fn terminal(scratch: &Scratch, line: &str) -> String {
    let mut script = shell(scratch, "SHELL=$BASH script -qc \"$LINE\" /dev/null");
    outcome(script.env("LINE", line).env("TERM", "xterm").env_remove("NO_COLOR").env_remove("CLICOLOR")).stdout
}

pub fn outcome(command: &mut Command) -> Outcome {
    let output = command.output().expect("the command starts");
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let (status, signal) = (output.status.code(), output.status.signal());
    Outcome { status, signal, stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

/// A program in a folder of tests.
pub struct Case {
    pub path: PathBuf,
    source: String,
}

impl Case {
    /// Every program under `folder`, except those in `lib` folders, which are there to be imported.
    pub fn all(folder: &Path) -> Vec<Self> {
        let mut paths: Vec<PathBuf> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        let cases = paths.into_iter().flat_map(|path| match path.extension() {
            None if path.is_dir() && !path.ends_with("lib") => Self::all(&path),
            Some(extension) if extension == "tl" => {
                vec![Self { source: String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned(), path }]
            }
            _ => Vec::new(),
        });
        cases.collect()
    }

    pub fn name(&self) -> String {
        self.path.strip_prefix(root().join("tests")).unwrap().with_extension("").display().to_string()
    }

    /// What follows each `# label:` comment.
    pub fn marks(&self, label: &str) -> Vec<&str> {
        let mark = format!("# {label}:");
        self.source.lines().filter_map(|line| Some(line.split_once(&mark)?.1.trim())).collect()
    }

    /// For a program that saves: a copy of the files beside it, to run it among.
    pub fn scratch_folder(&self) -> Option<TempDir> {
        let folder = self.source.contains("save(").then(|| TempDir::new().unwrap())?;
        let beside = self.path.parent().unwrap().read_dir().unwrap().map(|entry| entry.unwrap().path());
        for file in beside.filter(|path| path.is_file()) {
            std::fs::copy(&file, folder.path().join(file.file_name().unwrap())).unwrap();
        }
        Some(folder)
    }

    /// `tl VERB` on this program, from its own folder, with its `# flags:`, and with its `.in` file as standard input.
    pub fn command(&self, backend: Backend, verb: &str) -> Command {
        let mut command = tl(backend);
        command.current_dir(self.path.parent().unwrap()).arg(verb).arg(self.path.file_name().unwrap());
        if let Ok(input) = std::fs::File::open(self.path.with_extension("in")) {
            command.stdin(input);
        }
        command.args(self.marks("flags").iter().flat_map(|flags| flags.split_whitespace()));
        command
    }
}
