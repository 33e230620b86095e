//! The runs of one program: with all the memory it wants, with a small budget, and perhaps in the simulator.

use serde_json::Value;

use crate::choices::Choices;
use crate::compare::compare;
use crate::generate::Program;
use crate::run::{Runner, Settings};

pub struct Failure {
    /// What has to stay the same while the program shrinks.
    pub kind: String,
    pub details: String,
}

impl Failure {
    pub fn stopped(who: &str, message: &str) -> Self {
        let words = title(message).split([' ', ':']).filter(|word| word.chars().all(char::is_alphabetic));
        Self { kind: format!("{who} stopped: {}", words.collect::<Vec<_>>().join(" ")), details: message.to_owned() }
    }

    fn is_out_of_gpu_memory(&self) -> bool {
        let title = title(&self.details);
        title.contains("memory") && title.contains("cuda(") && !self.details.contains("internal")
    }
}

/// The line that says what went wrong, without its place.
fn title(message: &str) -> &str {
    message.lines().find_map(|line| line.strip_prefix("cuda-sim").or(line.split("error: ").nth(1))).unwrap_or_default()
}

/// How many programs reached each thing that a campaign is meant to reach.
#[derive(Debug, Default)]
pub struct Tally {
    pub programs: usize,
    pub lines_compared: usize,
    pub used_a_gpu: usize,
    pub prefetched: usize,
    pub ran_within_a_budget: usize,
    pub ran_below_their_peak: usize,
    pub were_cut_into_chunks: usize,
    pub did_not_fit: usize,
    pub simulated: usize,
}

pub struct Trial<'a> {
    pub runner: &'a Runner,
    pub program: &'a Program,
    pub expected: &'a str,
}

impl Trial<'_> {
    /// The settings depend on the seed alone, so they stay the same while the program shrinks.
    pub fn run(&self, seed: u64, simulates: bool, tally: &mut Tally) -> Result<(), Failure> {
        let mut choices = Choices::new(!seed);
        let (threads, pin) = (choices.among(1..=3), choices.pick(&["auto", "auto", "auto", "auto", "all", "none"]));
        let (device, overlap) = (self.program.default_device, if choices.percent(90) { "on" } else { "off" });
        let flags = format!("--device {device} --threads {threads} --pin {pin} --overlap {overlap}");
        let mut settings = Settings { flags, simulator: None };
        let report = self.check(&settings)?;
        let peak = gpu_peak(&report);
        tally.programs += 1;
        tally.lines_compared += self.expected.lines().count();
        if peak == 0 {
            return Ok(());
        }
        tally.used_a_gpu += 1;
        tally.prefetched += usize::from(has_copy(&report, |copy| copy["prefetched"] == true));

        // Even a budget that is enough has large uploads cut into chunks.
        if let Some(percent) = choices.pick(&[Some(60), Some(90), Some(100), Some(120), Some(200), None, None]) {
            let budget = (peak * percent).div_ceil(100);
            let budgeted = Settings { flags: format!("{} --gpu-memory {budget}", settings.flags), simulator: None };
            match self.check(&budgeted) {
                Ok(report) if gpu_peak(&report) > budget => {
                    let details = format!("{budgeted}\nits peak is {}", gpu_peak(&report));
                    return Err(Failure { kind: "the run went over its budget".to_owned(), details });
                }
                Ok(report) => {
                    tally.ran_within_a_budget += 1;
                    tally.ran_below_their_peak += usize::from(gpu_peak(&report) < peak);
                    tally.were_cut_into_chunks += usize::from(has_copy(&report, |copy| copy["chunks"] != 1));
                    settings = budgeted;
                }
                // The first run has shown that its peak is enough, so only a smaller budget may be refused.
                Err(failure) if budget < peak && failure.is_out_of_gpu_memory() => tally.did_not_fit += 1,
                Err(failure) => return Err(failure),
            }
        }
        if simulates {
            let schedule = if choices.percent(25) { "latest".to_owned() } else { format!("random:{seed}") };
            let switches = ["CUDA_SIM_PEER", "CUDA_SIM_CUBLAS"].map(|name| (name, choices.below(2).to_string()));
            settings.simulator = Some([("CUDA_SIM_SCHEDULE", schedule)].into_iter().chain(switches).collect());
            // Any budget here is one that the program has just run within, so it may not be refused.
            self.check(&settings)?;
            tally.simulated += 1;
        }
        Ok(())
    }

    /// Gives the run's report.
    fn check(&self, settings: &Settings) -> Result<Value, Failure> {
        let who = if settings.simulator.is_some() { "the simulated run" } else { "the interpreted run" };
        match self.runner.optimized(self.program, settings).map(|printed| compare(self.expected, &printed)) {
            Ok(Ok(())) => Ok(self.runner.report()),
            Ok(Err(difference)) => {
                Err(Failure { kind: format!("{who} is wrong"), details: format!("{settings}\n{difference}") })
            }
            Err(message) => Err(Failure::stopped(who, &format!("{settings}\n{message}"))),
        }
    }
}

fn gpu_peak(report: &Value) -> u64 {
    let on_gpus = report["peak_bytes"].as_object().unwrap().iter().filter(|(space, _)| space.starts_with("cuda"));
    on_gpus.map(|(_, bytes)| bytes.as_u64().unwrap()).max().unwrap_or(0)
}

fn has_copy(report: &Value, is_wanted: impl Fn(&Value) -> bool) -> bool {
    report["transfers"].as_array().unwrap().iter().any(is_wanted)
}
