use super::*;

const ON_CPU: Purpose = Purpose::Compute(DeviceId::Cpu);
const GPU: DeviceId = DeviceId::Cuda(0);
const MIB: usize = 1 << 20;

fn with_gpu() -> (Pools, Devices) {
    let mut devices = Devices::new(1, Default::default());
    devices.emulate_gpu(0);
    (Pools::default(), devices)
}

/// Uploads a mebibyte, and runs a kernel on it. Also says whether the upload could overlap with an earlier kernel.
fn upload_and_use(pools: &mut Pools, devices: &mut Devices) -> (Rc<Buffer>, bool) {
    devices.checkpoint(GPU).unwrap();
    let buffer = pools.allocate(devices, Purpose::Upload(GPU), MIB).unwrap();
    let overlaps = devices.kernels_before_upload(GPU) < devices.kernels(GPU);
    buffer.use_in_kernel(devices.count_job(StreamId(GPU, Stream::Compute)));
    (buffer, overlaps)
}

#[test]
fn a_dropped_buffer_is_used_again_and_a_held_one_is_not() {
    let (mut pools, mut devices) = (Pools::default(), Devices::new(1, Default::default()));
    let in_use = pools.allocate(&mut devices, ON_CPU, 1000).unwrap();
    let dropped = pools.allocate(&mut devices, ON_CPU, 1000).unwrap().address();
    assert_ne!(dropped, in_use.address());
    assert_eq!(pools.allocate(&mut devices, ON_CPU, 990).unwrap().address(), dropped);
    assert_eq!(pools.peaks().collect::<Vec<_>>(), [(ON_CPU.space(), 2000)]);
}

#[test]
fn a_tensor_that_keeps_growing_does_not_fill_the_pool() {
    let (mut pools, mut devices) = (Pools::default(), Devices::new(1, Default::default()));
    for mebibytes in 1..=256 {
        let _in_use = pools.allocate(&mut devices, ON_CPU, mebibytes * MIB).unwrap();
        assert!(pools.pool(ON_CPU.space()).idle_bytes <= (64 + 256) * MIB);
    }
}

#[test]
fn an_impossible_size_is_an_error() {
    let (mut pools, mut devices) = (Pools::default(), Devices::new(1, Default::default()));
    for bytes in [1 << 60, usize::MAX] {
        assert!(matches!(pools.allocate(&mut devices, ON_CPU, bytes), Err(DeviceError::OutOfMemory)));
    }
    assert!(pools.allocate(&mut devices, ON_CPU, MIB).is_ok());
}

#[test]
fn uploads_take_turns_with_a_few_blocks_and_never_wait_for_the_latest_kernel() {
    for (budget, blocks) in [(usize::MAX, CHECKPOINTS), (2 * MIB, 2)] {
        let (mut pools, mut devices) = with_gpu();
        pools.limit(GPU, budget, usize::MAX);
        let overlapped = (0..1000).filter(|_| upload_and_use(&mut pools, &mut devices).1).count();
        // All uploads overlap except the first, and those for which the pool gave back its idle blocks.
        assert!(overlapped >= 985, "{overlapped}");
        assert_eq!(pools.reserved_and_in_use(Space::Device(GPU)), (blocks * MIB, 0));
    }
}

#[test]
fn in_a_cycle_that_does_not_fit_most_of_the_memory_keeps_its_tensors() {
    let (mut pools, mut devices) = with_gpu();
    pools.limit(GPU, 10 * MIB, usize::MAX);
    let slots: Vec<_> = (0..16).map(|_| pools.cache.add(GPU)).collect();
    let mut uploads = 0;
    for slot in slots.iter().cycle().take(16 * 10) {
        let entry = pools.cache.take(slot).unwrap_or_else(|| {
            uploads += 1;
            let buffer = upload_and_use(&mut pools, &mut devices).0;
            CacheEntry { buffer, arrival: devices.record(StreamId(GPU, Stream::Upload)).unwrap(), keys: Keys::new() }
        });
        pools.cache.put(slot, entry, 16);
    }
    assert!((16 + 9 * 6..=16 + 9 * 8).contains(&uploads), "{uploads}");
    assert_eq!(pools.pool(Space::Device(GPU)).peak_reserved, 10 * MIB);
}
