//! The cache of compiled kernels, from one process to the next.

use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};
use std::{fs, thread};

use tl_kernels::samples::maps::{bias_gelu, transpose};
use tl_runtime::cuda::Gpu;
use tl_runtime::device::Device;

use crate::support::{Rerun, assert_all_match_on};

const COLD: &str = "compiled 2, cached 0";
const WARM: &str = "compiled 0, cached 2";

/// Runs two kernels, one of them at two sizes.
fn counts_of_a_run() -> String {
    let mut gpu = Gpu::open(0, &Default::default()).unwrap();
    assert_all_match_on(
        &mut gpu,
        &[transpose(3, 5), bias_gelu(2, 3).sized_at_run_time(), bias_gelu(9, 70).sized_at_run_time()],
    );
    let counts = gpu.compile_counts();
    format!("compiled {}, cached {}", counts.compiled, counts.cached)
}

fn files_in(cache: &Path) -> Vec<PathBuf> {
    fs::read_dir(cache.join("kernels")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn a_second_run_compiles_nothing_unless_the_gpu_differs() {
    let Some(rerun) = Rerun::of(counts_of_a_run) else { return };
    let home = tempfile::tempdir().unwrap();
    let rerun = rerun.without("TL_CACHE_DIR").with("XDG_CACHE_HOME", home.path());
    assert_eq!(rerun.answer(), COLD);
    assert_eq!(rerun.answer(), WARM);
    assert_eq!(rerun.with("CUDA_SIM_ARCH", "sm_80").answer(), COLD);
    assert_eq!(files_in(&home.path().join("tl")).len(), 4);
}

#[test]
fn damaged_files_are_replaced() {
    let Some(rerun) = Rerun::of(counts_of_a_run) else { return };
    let cache = tempfile::tempdir().unwrap();
    let rerun = rerun.with("TL_CACHE_DIR", cache.path());
    assert_eq!(rerun.answer(), COLD);
    let [first, second] = files_in(cache.path()).try_into().unwrap();
    let sound = fs::read(&first).unwrap();
    let mut flipped = sound.clone();
    flipped[sound.len() / 2] ^= 1;
    for contents in [[&flipped[..], &sound], [&sound[..sound.len() - 1], &[]]] {
        fs::write(&first, contents[0]).unwrap();
        fs::write(&second, contents[1]).unwrap();
        assert_eq!(rerun.answer(), COLD);
    }
    assert_eq!(rerun.answer(), WARM);
}

#[test]
fn processes_that_start_together_share_a_folder() {
    let Some(rerun) = Rerun::of(counts_of_a_run) else { return };
    let cache = tempfile::tempdir().unwrap();
    let (rerun, test) = (rerun.with("TL_CACHE_DIR", cache.path()), thread::current());
    thread::scope(|scope| {
        for _ in 0..3 {
            // A rerun finds its test by the thread's name. Each checks its kernels' results.
            thread::Builder::new().name(test.name().unwrap().into()).spawn_scoped(scope, || rerun.answer()).unwrap();
        }
    });
    assert_eq!((rerun.answer().as_str(), files_in(cache.path()).len()), (WARM, 2));
}

#[test]
fn an_entry_that_cannot_be_replaced_costs_only_time() {
    let Some(rerun) = Rerun::of(counts_of_a_run) else { return };
    let cache = tempfile::tempdir().unwrap();
    let rerun = rerun.with("TL_CACHE_DIR", cache.path());
    assert_eq!(rerun.answer(), COLD);
    let entry = files_in(cache.path()).remove(0);
    fs::remove_file(&entry).and_then(|()| fs::create_dir(&entry)).unwrap();
    assert_eq!((rerun.answer().as_str(), files_in(cache.path()).len()), ("compiled 1, cached 1", 2));
}

#[test]
fn a_folder_that_cannot_be_written_costs_only_time() {
    let Some(rerun) = Rerun::of(counts_of_a_run) else { return };
    // Permissions would not stop root, but nobody can make a folder inside a file.
    let file = tempfile::NamedTempFile::new().unwrap();
    assert_eq!(rerun.with("TL_CACHE_DIR", file.path().join("cache")).answer(), COLD);
}

#[test]
fn the_entries_that_were_used_longest_ago_make_room() {
    let Some(rerun) = Rerun::of(counts_of_a_run) else { return };
    let cache = tempfile::tempdir().unwrap();
    fs::create_dir(cache.path().join("kernels")).unwrap();
    // These files are holes, so they take no space.
    let [older, newer, foreign] =
        [("a".repeat(64), 1), ("b".repeat(64), 2), ("notes.txt".into(), 0)].map(|(name, time)| {
            let path = cache.path().join("kernels").join(name);
            let file = fs::File::create(&path).unwrap();
            file.set_len(600 << 20).and_then(|()| file.set_modified(UNIX_EPOCH + Duration::from_secs(time))).unwrap();
            path
        });
    let rerun = rerun.with("TL_CACHE_DIR", cache.path());
    assert_eq!([rerun.answer(), rerun.answer()], [COLD, WARM]);
    assert_eq!([older, newer, foreign].map(|path| path.exists()), [false, true, true]);
}
