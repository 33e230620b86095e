//! The check against copies of the files that Linux provides. Sizes are in MiB.

use std::fs;

use tempfile::TempDir;

use super::MemoryCheck;

const V1_MOUNT: &str = "40 36 0:36 / /cg/memory rw - cgroup cgroup rw,memory";
const V2_MOUNT: &str = "46 36 0:42 / /cg rw shared:9 - cgroup2 cgroup2 rw";

struct Linux(TempDir);

impl Linux {
    /// A machine with 1000 of memory and no swap.
    fn new(mounts: &str, memberships: &str) -> Self {
        let linux = Self(TempDir::new().unwrap());
        linux.write("proc/self/mountinfo", mounts).write("proc/self/cgroup", memberships).swap(0).resident(0);
        linux
    }

    fn write(&self, path: &str, text: &str) -> &Self {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
        self
    }

    fn set(&self, path: &str, size: u64) -> &Self {
        self.write(path, &format!("{}\n", size << 20))
    }

    fn statistics(&self, folder: &str, sizes: &[(&str, u64)]) -> &Self {
        let lines: String = sizes.iter().map(|(name, size)| format!("{name} {}\n", size << 20)).collect();
        self.write(&format!("{folder}/memory.stat"), &lines)
    }

    fn swap(&self, size: u64) -> &Self {
        self.write("proc/meminfo", &format!("MemTotal: 1024000 kB\nMemFree: 1 kB\nSwapFree: {} kB\n", size << 10))
    }

    fn resident(&self, size: u64) -> &Self {
        self.write("proc/self/status", &format!("RssAnon:\t{} kB\nRssFile:\t900000 kB\n", size << 10))
    }

    fn check(&self) -> MemoryCheck {
        MemoryCheck { root: self.0.path().into(), ..MemoryCheck::new() }
    }

    /// With the headroom added back.
    fn room(&self) -> u64 {
        (self.check().measure_room() + super::HEADROOM) >> 20
    }
}

#[test]
fn a_machine_has_its_memory_and_swap() {
    let linux = Linux::new(V2_MOUNT, "0::/");
    assert_eq!(linux.write("cg/memory.max", "max\n").swap(50).resident(300).room(), 750);
}

#[test]
fn the_tightest_ancestor_counts_with_its_other_processes_but_not_its_page_cache() {
    let linux = Linux::new(V2_MOUNT, "0::/jobs/mine");
    assert_eq!(linux.set("cg/jobs/mine/memory.max", 400).set("cg/other/memory.max", 20).resident(10).room(), 390);
    linux.set("cg/jobs/memory.max", 500).set("cg/jobs/memory.current", 500);
    assert_eq!(
        linux.statistics("cg/jobs", &[("anon_thp", 1), ("anon", 200), ("file", 300), ("shmem", 50)]).room(),
        250
    );
    assert_eq!(linux.swap(100).room(), 350);
    assert_eq!(linux.set("cg/jobs/mine/memory.swap.max", 0).room(), 250);
}

#[test]
fn version_1_counts_beside_an_empty_version_2() {
    let linux = Linux::new(&format!("{V1_MOUNT}\n{V2_MOUNT}"), "5:cpu,cpuacct:/\n4:memory:/job\n0::/");
    linux.write("cg/memory/memory.limit_in_bytes", "9223372036854771712\n");
    linux.set("cg/memory/job/memory.limit_in_bytes", 400);
    assert_eq!(linux.statistics("cg/memory/job", &[("total_cache", 300), ("total_rss", 100)]).room(), 300);
    assert_eq!(linux.swap(500).set("cg/memory/job/memory.memsw.limit_in_bytes", 450).room(), 350);
}

#[test]
fn a_container_sees_only_its_own_subtree() {
    let linux = Linux::new("40 36 0:36 /docker/abc /cg ro - cgroup cgroup rw,memory", "4:memory:/docker/abc");
    assert_eq!(linux.set("cg/memory.limit_in_bytes", 400).room(), 400);
    assert_eq!(linux.statistics("cg", &[("hierarchical_memory_limit", 200)]).room(), 200);
}

#[test]
fn many_small_tensors_reach_the_limit_and_do_not_pass_it() {
    for (size, are_written, expected) in [(1, true, 192), (30, true, 180), (30, false, 180)] {
        let linux = Linux::new(V2_MOUNT, "0::/");
        let (mut check, mut total) = (linux.set("cg/memory.max", 200).check(), 0);
        while total < 1000 && check.admit(size << 20) {
            total += size as u64;
            if are_written {
                check.mark_written();
                linux.resident(total);
            }
        }
        assert_eq!(total, expected);
    }
}

#[test]
fn small_allocations_read_no_files_and_other_systems_refuse_nothing() {
    let mut check = Linux(TempDir::new().unwrap()).check();
    assert!((0..1000).all(|_| check.admit(4096)) && check.system.is_none());
    assert!(check.admit(1 << 50));
}
