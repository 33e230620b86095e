//! Holds the CPU back end to the reference, at every SIMD level that the machine has.

use tl_kernels::Fault;
use tl_kernels::cpu::{Compiled, Level, Threads};
use tl_kernels::samples::{self, Sample};

/// Inputs start at odd addresses, as mapped weights may.
fn launch(sample: &Sample, level: Level, threads: &Threads, in_place: bool) -> (Vec<Vec<u8>>, Option<Fault>) {
    let shifted: Vec<Vec<u8>> = sample.inputs.iter().map(|input| [&[0], &input[..]].concat()).collect();
    let mut inputs: Vec<*const u8> = shifted.iter().map(|input| input[1..].as_ptr()).collect();
    let mut results = sample.outputs.clone();
    let outputs: Vec<*mut u8> = results.iter_mut().map(Vec::as_mut_ptr).collect();
    for &(input, output) in sample.in_place.iter().filter(|_| in_place) {
        inputs[input] = outputs[output];
    }
    // SAFETY: a sample's buffers are those of its kernel.
    let fault = unsafe { Compiled::at_level(&sample.kernel, level).run(threads, &inputs, &outputs, &sample.numbers) };
    (results, fault)
}

fn check(samples: impl IntoIterator<Item = Sample>) {
    let (alone, together) = (Threads::new(1), Threads::new(5));
    for sample in samples {
        let expected = sample.expected();
        for level in Level::available() {
            println!("{} at {level:?}", sample.name);
            let (outputs, fault) = launch(&sample, level, &alone, false);
            expected.assert_matches(&outputs, fault);
            let is_same = launch(&sample, level, &together, true) == (outputs, fault);
            assert!(is_same, "{}: the bits differ on several threads and in place", sample.name);
        }
    }
}

#[test]
fn shared_samples() {
    check(samples::all());
}
