//! The `CUDA_SIM_*` environment variables.

use crate::error::{Result, violation};
use std::path::PathBuf;

/// The shared memory that a block may have without opting into more.
pub const DEFAULT_SHARED_MEMORY: usize = 48 * 1024;

pub struct Settings {
    pub gpus: usize,
    pub memory: usize,
    pub pinned: usize,
    /// Whether the GPUs can reach each other's memory.
    pub peer: bool,
    /// 90 stands for sm_90.
    pub architecture: u32,
    pub driver_version: u32,
    /// The major and the minor number.
    pub cublas_version: [u32; 2],
    /// Without a seed, work runs as late as it can.
    pub seed: Option<u64>,
    pub failure: Option<Failure>,
    /// Whether a bit flips in whatever is downloaded.
    pub damage: bool,
    pub counts: Option<PathBuf>,
    pub record: Option<PathBuf>,
}

/// The `nth` call fails, counting only calls of `function` if there is one.
pub struct Failure {
    pub function: Option<String>,
    pub nth: u64,
    pub status: Option<i32>,
}

impl Settings {
    pub fn from_environment() -> Result<Self> {
        let (number, bytes) = ("a whole number", "a size such as 4096, 512K, 64M or 8G");
        let driver_version = read("DRIVER", number, |text| text.parse().ok())?.unwrap_or(13000);
        let matching_cublas = [driver_version / 1000, driver_version % 1000 / 10].max([12, 8]);
        Ok(Self {
            gpus: read("GPUS", "a number up to 64", |text| text.parse().ok().filter(|&gpus| gpus <= 64))?.unwrap_or(2),
            memory: read("MEMORY", bytes, size)?.unwrap_or(8 << 30),
            pinned: read("PINNED", bytes, size)?.unwrap_or(usize::MAX),
            peer: read("PEER", "0 or 1", switch)?.unwrap_or(true),
            architecture: read("ARCH", "an architecture such as sm_90", architecture)?.unwrap_or(90),
            driver_version,
            cublas_version: read("CUBLAS_VERSION", "a version such as 12.8", version)?.unwrap_or(matching_cublas),
            seed: read("SCHEDULE", "`latest` or `random:SEED`", schedule)?.flatten(),
            failure: read("FAIL", "N, FUNCTION or FUNCTION:N, then perhaps =STATUS", failure)?,
            damage: read("DAMAGE", "0 or 1", switch)?.unwrap_or(false),
            counts: read("COUNTS", "a path", |text| Some(text.into()))?,
            record: read("RECORD", "a path", |text| Some(text.into()))?,
        })
    }

    /// The most shared memory that a block can opt into.
    pub fn shared_memory_limit(&self) -> usize {
        1024 * match self.architecture {
            ..80 => 64,
            80 | 87 => 163,
            90..120 => 227,
            _ => 99,
        }
    }

    /// The shared memory that the system takes for each block.
    pub fn reserved_shared_memory(&self) -> usize {
        if self.architecture < 80 { 0 } else { 1024 }
    }

    /// Those of the T4, A100, RTX 3090, RTX 4090, H100, B200 and RTX 5090.
    pub fn multiprocessors(&self) -> u32 {
        match self.architecture {
            ..80 => 40,
            80 => 108,
            81..89 => 82,
            89 => 128,
            90..100 => 132,
            100..120 => 148,
            _ => 170,
        }
    }
}

fn read<T>(name: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
    let text = std::env::var(format!("CUDA_SIM_{name}")).ok().filter(|text| !text.is_empty());
    text.map(|text| parse(&text).ok_or_else(|| violation!("CUDA_SIM_{name} is `{text}`, but must be {expected}")))
        .transpose()
}

fn switch(text: &str) -> Option<bool> {
    matches!(text, "0" | "1").then(|| text == "1")
}

fn size(text: &str) -> Option<usize> {
    let scaled =
        [('K', 10), ('M', 20), ('G', 30)].iter().find_map(|&(unit, bits)| Some((text.strip_suffix(unit)?, bits)));
    let (digits, bits) = scaled.unwrap_or((text, 0));
    digits.parse::<usize>().ok()?.checked_mul(1 << bits)
}

fn architecture(text: &str) -> Option<u32> {
    text.strip_prefix("sm_").unwrap_or(text).parse().ok()
}

fn version(text: &str) -> Option<[u32; 2]> {
    let (major, minor) = text.split_once('.')?;
    Some([major.parse().ok()?, minor.parse().ok()?])
}

fn schedule(text: &str) -> Option<Option<u64>> {
    if text == "latest" { Some(None) } else { text.strip_prefix("random:")?.parse().ok().map(Some) }
}

fn failure(text: &str) -> Option<Failure> {
    let (call, status) = match text.split_once('=') {
        Some((call, status)) => (call, Some(status.parse().ok()?)),
        None => (text, None),
    };
    let (function, nth) = match call.split_once(':') {
        Some((function, nth)) => (Some(function), nth),
        None if call.starts_with("cu") => (Some(call), "1"),
        None => (None, call),
    };
    let function = function.map(|name| name.trim_end_matches("_v2").to_owned());
    Some(Failure { function, nth: nth.parse().ok().filter(|&nth| nth > 0)?, status })
}
