//! How much more memory the system could ever give this process.
//!
//! Linux grants more than it has, and kills the process that comes to use it. Asking first makes that an error.

use std::fs;

/// Smaller requests are not worth the asking.
const MIN_CHECKED: usize = 64 << 20;

/// False only if filling this many more bytes is sure to fail.
pub fn could_hold(bytes: usize) -> bool {
    let read = |path: &str| fs::read_to_string(path).unwrap_or_default();
    bytes < MIN_CHECKED
        || room(&read("/proc/meminfo"), &read("/sys/fs/cgroup/memory.max"), &read("/proc/self/status"))
            .is_none_or(|room| bytes as u64 <= room)
}

/// `container` is the limit in bytes, if there is one.
fn room(machine: &str, container: &str, process: &str) -> Option<u64> {
    let memory = field(machine, "MemTotal:")?.min(container.trim().parse().unwrap_or(u64::MAX));
    Some((memory + field(machine, "SwapTotal:")?).saturating_sub(field(process, "RssAnon:")?))
}

fn field(text: &str, name: &str) -> Option<u64> {
    let kibibytes = text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?;
    Some(kibibytes.parse::<u64>().ok()? << 10)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_room_is_memory_and_swap_less_what_is_in_use() {
        let (machine, process) = ("MemTotal:  8000 kB\nMemFree: 1 kB\nSwapTotal: 1000 kB\n", "RssAnon:\t 500 kB\n");
        assert_eq!(room(machine, "max\n", process), Some(8500 << 10));
        assert_eq!(room(machine, "2048000\n", process), Some(2500 << 10));
        assert_eq!(room("", "", ""), None);
    }
}
