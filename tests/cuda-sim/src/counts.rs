//! What the driver saw, written as JSON when the process ends.

use std::collections::BTreeMap;

#[derive(Default)]
pub struct Counts {
    pub calls: u64,
    pub host_waits: u64,
    pub module_loads: u64,
    pub gemms: u64,
    pub cublas_multiply_adds: u64,
    pub allocations: Tally,
    pub pinned_allocations: Tally,
    pub peak_device_bytes: usize,
    pub memsets: Tally,
    pub host_to_device: Transfers,
    pub device_to_host: Transfers,
    pub device_to_device: Tally,
    pub peer: Tally,
    pub kernels: BTreeMap<String, KernelCounts>,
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

/// What launches did. A load or an access is one instruction of one warp.
#[derive(Default)]
pub struct KernelCounts {
    pub launches: u64,
    pub global_loads: u64,
    pub sectors_read: u64,
    pub sectors_written: u64,
    pub shared_accesses: u64,
    pub bank_conflicts: u64,
    pub tensor_core_multiply_adds: u64,
    pub scalar_multiply_adds: u64,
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

impl KernelCounts {
    pub fn add(&mut self, other: &Self) {
        self.launches += other.launches;
        self.global_loads += other.global_loads;
        self.sectors_read += other.sectors_read;
        self.sectors_written += other.sectors_written;
        self.shared_accesses += other.shared_accesses;
        self.bank_conflicts += other.bank_conflicts;
        self.tensor_core_multiply_adds += other.tensor_core_multiply_adds;
        self.scalar_multiply_adds += other.scalar_multiply_adds;
    }

    fn fields(&self, cublas: u64) -> String {
        let counts = [
            ("launches", self.launches),
            ("global_loads", self.global_loads),
            ("sectors_read", self.sectors_read),
            ("sectors_written", self.sectors_written),
            ("shared_accesses", self.shared_accesses),
            ("bank_conflicts", self.bank_conflicts),
        ];
        let counts = counts.map(|(name, count)| format!(r#""{name}": {count}, "#)).concat();
        let (tensor_cores, scalar) = (self.tensor_core_multiply_adds, self.scalar_multiply_adds);
        format!(
            r#"{counts}"multiply_adds": {{"cublas": {cublas}, "tensor_cores": {tensor_cores}, "scalar": {scalar}}}"#
        )
    }
}

impl Counts {
    pub fn json(&self) -> String {
        let mut total = KernelCounts::default();
        self.kernels.values().for_each(|kernel| total.add(kernel));
        let kernels: Vec<_> =
            self.kernels.iter().map(|(name, kernel)| format!("\n    \"{name}\": {{{}}}", kernel.fields(0))).collect();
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
        format!("{{\n  {}{}\n}}\n", total.fields(self.cublas_multiply_adds), fields.concat())
    }
}
