//! What the driver saw, written as JSON when the process ends.

use std::collections::BTreeMap;

#[derive(Default)]
pub struct Counts {
    pub calls: u64,
    pub host_waits: u64,
    pub module_loads: u64,
    pub gemms: u64,
    pub allocations: Tally,
    pub pinned_allocations: Tally,
    pub peak_device_bytes: usize,
    pub memsets: Tally,
    pub host_to_device: Transfers,
    pub device_to_host: Transfers,
    pub device_to_device: Tally,
    pub peer: Tally,
    pub kernels: BTreeMap<String, Traffic>,
}

#[derive(Default)]
pub struct Tally {
    count: u64,
    bytes: usize,
}

#[derive(Default)]
pub struct Transfers {
    pinned: Tally,
    pageable: Tally,
}

/// Launches, and the 32-byte sectors of global memory that their warps asked for.
#[derive(Default)]
pub struct Traffic {
    pub launches: u64,
    pub sectors_read: u64,
    pub sectors_written: u64,
}

impl Tally {
    pub fn add(&mut self, bytes: usize) {
        self.count += 1;
        self.bytes += bytes;
    }

    fn json(&self) -> String {
        format!(r#"{{"count": {}, "bytes": {}}}"#, self.count, self.bytes)
    }
}

impl Transfers {
    pub fn add(&mut self, bytes: usize, pinned: bool) {
        if pinned { self.pinned.add(bytes) } else { self.pageable.add(bytes) }
    }

    fn json(&self) -> String {
        let Self { pinned, pageable } = self;
        let (count, bytes) = (pinned.count + pageable.count, pinned.bytes + pageable.bytes);
        let (pinned, pageable) = (pinned.json(), pageable.json());
        format!(r#"{{"count": {count}, "bytes": {bytes}, "pinned": {pinned}, "pageable": {pageable}}}"#)
    }
}

impl Traffic {
    pub fn add(&mut self, other: &Self) {
        self.launches += other.launches;
        self.sectors_read += other.sectors_read;
        self.sectors_written += other.sectors_written;
    }

    fn fields(&self) -> String {
        let Self { launches, sectors_read, sectors_written } = self;
        format!(r#""launches": {launches}, "sectors_read": {sectors_read}, "sectors_written": {sectors_written}"#)
    }
}

impl Counts {
    pub fn json(&self) -> String {
        let mut total = Traffic::default();
        self.kernels.values().for_each(|traffic| total.add(traffic));
        let kernels: Vec<_> =
            self.kernels.iter().map(|(name, traffic)| format!("\n    \"{name}\": {{{}}}", traffic.fields())).collect();
        let fields = [
            ("calls", self.calls.to_string()),
            ("host_waits", self.host_waits.to_string()),
            ("module_loads", self.module_loads.to_string()),
            ("gemms", self.gemms.to_string()),
            ("allocations", self.allocations.json()),
            ("pinned_allocations", self.pinned_allocations.json()),
            ("peak_device_bytes", self.peak_device_bytes.to_string()),
            ("memsets", self.memsets.json()),
            ("host_to_device", self.host_to_device.json()),
            ("device_to_host", self.device_to_host.json()),
            ("device_to_device", self.device_to_device.json()),
            ("peer", self.peer.json()),
            ("kernels", format!("{{{}\n  }}", kernels.join(","))),
        ];
        let fields = fields.map(|(name, value)| format!(",\n  \"{name}\": {value}"));
        format!("{{\n  {}{}\n}}\n", total.fields(), fields.concat())
    }
}
