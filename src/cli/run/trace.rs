//! `--trace`: when each job ran, in the Chrome trace format, with a track for the host and for each stream of a GPU.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, BufWriter, Write};

use serde_json::{Value, json};
use tl_runtime::device::DeviceId;
use tl_runtime::plan::Plan;
use tl_runtime::report::{Interval, Job, Report};

use crate::explain::charges::Charge;
use crate::source::Sources;

pub fn write(file: impl Write, report: &Report, plan: &Plan, charges: &[Charge], sources: &Sources) -> io::Result<()> {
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
        let event = events.entry(*job).or_insert_with(|| event(*job, plan, charges, sources));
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
fn event(job: Job, plan: &Plan, charges: &[Charge], sources: &Sources) -> Value {
    let (category, name) = match job {
        Job::Kernel(position) => {
            let site = &plan.launches[position];
            ("kernel", charges[site.origin.0].operations(&plan.kernels[site.kernel]))
        }
        Job::Clone(_) => ("clone", "clone".to_owned()),
        Job::Copy(position) => ("copy", plan.transfers[position].name.clone()),
        Job::Staging(position) => ("staging", format!("issue the copy of {}", plan.transfers[position].name)),
        Job::Wait(position) => ("wait", format!("wait: {}", plan.syncs[position].cause)),
        Job::Finishing => ("wait", "wait: the end".to_owned()),
        Job::Host(name, _) => ("host", name.to_owned()),
        Job::Compiling => ("host", "prepare kernels".to_owned()),
    };
    let details = job.origin(plan).map_or(json!({}), |origin| {
        let &Charge { place, is_backward, .. } = &charges[origin.0];
        json!({"file": sources.name(place.file), "line": sources.line(place), "backward": is_backward})
    });
    json!({"ph": "X", "pid": 1, "cat": category, "name": name, "args": details})
}
