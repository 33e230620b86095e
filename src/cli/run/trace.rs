//! `--trace`: when each job ran, in the Chrome trace format, with a track for the host and for each stream of a GPU.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, BufWriter, Write};

use serde_json::{Value, json};
use tl_runtime::device::DeviceId;
use tl_runtime::report::{Interval, Job, Report};

use crate::driver::Executable;
use crate::explain::readable::operations;
use crate::source::Sources;

pub fn write(file: impl Write, report: &Report, executable: &Executable, sources: &Sources) -> io::Result<()> {
    let timeline = &report.timings.timeline;
    let lanes = Vec::from_iter(timeline.iter().map(|job| (job.device, job.stream)).collect::<BTreeSet<_>>());
    let mut file = BufWriter::new(file);
    write!(
        file,
        "{{\"traceEvents\": [\n{}",
        json!({"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "tl"}})
    )?;
    for (track, &(device, stream)) in (1..).zip(&lanes) {
        let name = if device == DeviceId::Cpu { "host".to_owned() } else { format!("{device} {stream}") };
        write!(
            file,
            ",\n{}",
            json!({"ph": "M", "name": "thread_name", "pid": 1, "tid": track, "args": {"name": name}})
        )?;
    }
    let mut events = HashMap::new();
    for Interval { job, device, stream, seconds } in timeline {
        let event = events.entry(*job).or_insert_with(|| event(*job, executable, sources));
        event["tid"] = json!(1 + lanes.partition_point(|lane| *lane < (*device, *stream)));
        event["ts"] = microseconds(seconds.start);
        event["dur"] = microseconds(seconds.end - seconds.start);
        write!(file, ",\n{event}")?;
    }
    writeln!(file, "\n]}}")?;
    file.flush()
}

fn microseconds(seconds: f64) -> Value {
    json!((seconds * 1e9).round() / 1e3)
}

/// The trace event for a job, without its track and its times.
fn event(job: Job, Executable { function, spans }: &Executable, sources: &Sources) -> Value {
    let plan = function.plan();
    let (category, name) = match job {
        Job::Kernel(position) => ("kernel", operations(&plan.kernels[plan.launches[position].kernel])),
        Job::Clone(_) => ("clone", "clone".to_owned()),
        Job::Copy(position) => ("copy", plan.transfers[position].name.clone()),
        Job::Staging(position) => ("staging", format!("issue the copy of {}", plan.transfers[position].name)),
        Job::Wait(position) => ("wait", format!("wait: {}", plan.syncs[position].cause)),
        Job::Finishing => ("wait", "wait: the end".to_owned()),
        Job::Host(name, _) => ("host", name.to_owned()),
        Job::Compiling => ("host", "prepare kernels".to_owned()),
    };
    let place = job.origin(plan).map(|origin| spans[origin.0]);
    let details = place.map_or(json!({}), |span| json!({"file": sources.name(span.file), "line": sources.line(span)}));
    json!({"ph": "X", "pid": 1, "cat": category, "name": name, "args": details})
}
