//! Reads Linux's memory limits and usage from `/proc` and from cgroups of both versions.
//!
//! Only anonymous and shared memory counts as used. The kernel evicts the page cache, mapped files included, before
//! it kills a process.

use std::fs;
use std::path::{Path, PathBuf};

pub(super) struct System {
    proc: PathBuf,
    /// The process's memory cgroup and its visible ancestors. The limit of each one applies.
    cgroups: Vec<Cgroup>,
}

enum Cgroup {
    V1(PathBuf),
    V2(PathBuf),
}

/// The bytes that are left under each kind of limit.
struct Room {
    memory: u64,
    swap: u64,
    memory_and_swap: u64,
}

impl System {
    pub(super) fn find(root: &Path) -> Self {
        let proc = root.join("proc");
        let (memberships, mounts) = (read(&proc, "self/cgroup"), read(&proc, "self/mountinfo"));
        let cgroups = mounts.lines().filter_map(|mount| cgroups_under(root, mount, &memberships)).flatten().collect();
        Self { proc, cgroups }
    }

    /// The process's anonymous memory, if the system tells it.
    pub(super) fn resident(&self) -> Option<u64> {
        Some(field(&read(&self.proc, "self/status"), "RssAnon:")? << 10)
    }

    /// How many more bytes fit in memory and swap, beside the process's `resident` ones.
    pub(super) fn room(&self, resident: u64) -> u64 {
        let meminfo = read(&self.proc, "meminfo");
        let bytes = |name| field(&meminfo, name).map(|kibibytes| kibibytes << 10);
        let machine = Room {
            memory: left(bytes("MemTotal:"), resident),
            swap: bytes("SwapFree:").unwrap_or(0),
            memory_and_swap: u64::MAX,
        };
        let room = self.cgroups.iter().map(|cgroup| cgroup.room(resident)).fold(machine, Room::min);
        room.memory.saturating_add(room.swap).min(room.memory_and_swap)
    }
}

impl Cgroup {
    fn room(&self, resident: u64) -> Room {
        let (Self::V1(folder) | Self::V2(folder)) = self;
        // A file that is missing, or says `max`, sets no limit.
        let number = |name| read(folder, name).trim().parse::<u64>().ok();
        let statistics = read(folder, "memory.stat");
        let statistic = |name| field(&statistics, name);
        // A cgroup's counts include its other processes, but they may lag behind this one's own.
        let used = |anonymous, shared| statistic(anonymous).unwrap_or(0).max(resident) + statistic(shared).unwrap_or(0);
        match self {
            Self::V1(_) => {
                // The hierarchical limits include those of ancestors that a container cannot see.
                let limit = |hierarchical, own| statistic(hierarchical).into_iter().chain(number(own)).min();
                let used = used("total_rss", "total_shmem");
                Room {
                    memory: left(limit("hierarchical_memory_limit", "memory.limit_in_bytes"), used),
                    swap: u64::MAX,
                    memory_and_swap: left(
                        limit("hierarchical_memsw_limit", "memory.memsw.limit_in_bytes"),
                        used + statistic("total_swap").unwrap_or(0),
                    ),
                }
            }
            Self::V2(_) => Room {
                memory: left(number("memory.max"), used("anon", "shmem")),
                swap: left(number("memory.swap.max"), number("memory.swap.current").unwrap_or(0)),
                memory_and_swap: u64::MAX,
            },
        }
    }
}

impl Room {
    fn min(self, other: Self) -> Self {
        Self {
            memory: self.memory.min(other.memory),
            swap: self.swap.min(other.swap),
            memory_and_swap: self.memory_and_swap.min(other.memory_and_swap),
        }
    }
}

/// The process's cgroup and its ancestors in one line of `mountinfo`, if that mounts a memory hierarchy.
///
/// The line is `ID PARENT DEVICE SUBTREE MOUNT_POINT ... - TYPE SOURCE OPTIONS`, and each of `memberships` is
/// `ID:CONTROLLERS:PATH`.
fn cgroups_under(root: &Path, mount: &str, memberships: &str) -> Option<Vec<Cgroup>> {
    let (place, file_system) = mount.split_once(" - ")?;
    let has = |list: &str, name: &str| list.split(',').any(|item| item == name);
    let (version, controller): (fn(PathBuf) -> Cgroup, _) = match file_system.split(' ').collect::<Vec<_>>()[..] {
        ["cgroup", _, options] if has(options, "memory") => (Cgroup::V1, "memory"),
        ["cgroup2", ..] => (Cgroup::V2, ""),
        _ => return None,
    };
    let mut memberships = memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let (_, own) = memberships.find(|(controllers, _)| has(controllers, controller))?;
    let mut paths = place.split(' ').skip(3).map(|path| path.replace("\\040", " ").replace("\\134", "\\"));
    let (subtree, mount_point) = (paths.next()?, root.join(paths.next()?.trim_start_matches('/')));
    let own = Path::new(own).strip_prefix(subtree).ok().filter(|own| !own.starts_with(".."))?;
    Some(own.ancestors().map(|ancestor| version(mount_point.join(ancestor))).collect())
}

fn left(limit: Option<u64>, used: u64) -> u64 {
    limit.map_or(u64::MAX, |limit| limit.saturating_sub(used))
}

/// The number after `name`, in text that has a name and a number on each line.
fn field(text: &str, name: &str) -> Option<u64> {
    let mut lines = text.lines().map(str::split_whitespace);
    lines.find_map(|mut words| words.next().filter(|word| *word == name).and(words.next()))?.parse().ok()
}

fn read(folder: &Path, name: &str) -> String {
    String::from_utf8_lossy(&fs::read(folder.join(name)).unwrap_or_default()).into_owned()
}
