//! Compares the CPU back end with the reference evaluator, at every SIMD level that the machine has.

use std::{alloc, env, slice};

use tl_kernels::BinaryOp::{Add, Atan2, FloorDiv, Lt, Max, Min, Mod, Mul, Pow, Sub};
use tl_kernels::DType::{BF16, Bool, F16, F32, F64, I8, I32, I64, U8};
use tl_kernels::cpu::{Compiled, Interrupt, LaunchLoop, Level, Threads};
use tl_kernels::samples::attention::{Heads, OUTPUTS};
use tl_kernels::samples::convolutions::Convolution;
use tl_kernels::samples::products::{self, Layout};
use tl_kernels::samples::{self, Builder, Sample, maps, routines, rows};
use tl_kernels::{Affine, DType, Dim, Fault, Form, Load, Node, ReduceOp, Routine, Scalar, Scatter, UnaryOp};

fn threads(count: usize) -> Threads {
    Threads::new(count, Interrupt::default())
}

/// A copy of some bytes that ends where its allocation does, so that `tests/memcheck` sees any access past it.
struct Exact {
    allocation: *mut u8,
    layout: alloc::Layout,
    /// The bytes of the allocation that come before the copy.
    skipped: usize,
}

impl Exact {
    /// It starts at a cache line if it `is_aligned`, and otherwise at an odd address, as mapped weights may.
    fn new(bytes: &[u8], is_aligned: bool) -> Self {
        let skipped = usize::from(!is_aligned || bytes.is_empty());
        let layout = alloc::Layout::from_size_align(skipped + bytes.len(), 64).unwrap();
        // SAFETY: the size is not 0.
        let copy = Self { allocation: unsafe { alloc::alloc(layout) }, layout, skipped };
        assert!(!copy.allocation.is_null());
        // SAFETY: the allocation has room for the bytes.
        unsafe { copy.start().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        copy
    }

    fn start(&self) -> *mut u8 {
        self.allocation.wrapping_add(self.skipped)
    }

    fn to_vec(&self) -> Vec<u8> {
        // SAFETY: these bytes were written by `new`, and no kernel is running.
        unsafe { slice::from_raw_parts(self.start(), self.layout.size() - self.skipped) }.to_vec()
    }
}

impl Drop for Exact {
    fn drop(&mut self) {
        // SAFETY: it was allocated with this layout.
        unsafe { alloc::dealloc(self.allocation, self.layout) };
    }
}

/// Runs a sample. A launch `in_place` has aligned buffers, and any other has unaligned ones.
fn launch(sample: &Sample, level: Level, threads: &Threads, in_place: bool) -> (Vec<Vec<u8>>, Option<Fault>) {
    let Sample { name, kernel, numbers, .. } = sample;
    let [input_bytes, output_bytes] =
        [&sample.inputs, &sample.outputs].map(|all| Vec::from_iter(all.iter().map(Vec::len)));
    assert!(kernel.is_well_typed() && kernel.stays_in_bounds(numbers, &input_bytes, &output_bytes, true), "{name}");
    let [operands, results] = [&sample.inputs, &sample.outputs]
        .map(|all| Vec::from_iter(all.iter().map(|bytes| Exact::new(bytes, in_place))));
    let mut inputs: Vec<*const u8> = operands.iter().map(|operand| operand.start().cast_const()).collect();
    let outputs: Vec<*mut u8> = results.iter().map(Exact::start).collect();
    for &(input, output) in sample.in_place.iter().filter(|_| in_place) {
        inputs[input] = outputs[output];
    }
    // SAFETY: the launch has just been checked, and a sample keeps the promises about aliasing.
    let fault = unsafe { Compiled::at_level(kernel, level).run(threads, &inputs, &outputs, numbers) };
    (results.iter().map(Exact::to_vec).collect(), fault)
}

/// Under `tests/memcheck` it skips the reference, which would take most of the time. Besides, valgrind's arithmetic is
/// not exact for every input.
fn check(samples: impl IntoIterator<Item = Sample>) {
    let (alone, together) = (threads(1), threads(5));
    let uses_reference = env::var_os("TL_MEMCHECK").is_none();
    for sample in samples {
        let expected = uses_reference.then(|| sample.expected());
        for level in Level::available() {
            println!("{} at {level:?}", sample.name);
            let (outputs, fault) = launch(&sample, level, &alone, false);
            expected.iter().for_each(|expected| expected.assert_matches(&outputs, fault));
            let is_same = launch(&sample, level, &together, true) == (outputs, fault);
            assert!(is_same, "{}: the bits differ on several threads and in place", sample.name);
        }
    }
}

#[test]
fn shared_samples() {
    check(samples::all());
}

#[test]
fn an_interrupt_stops_only_the_threads_that_have_it() {
    let interrupt = Interrupt::default();
    let (stopped, other) = (Threads::new(2, interrupt.clone()), threads(2));
    let samples = [
        maps::bias_gelu(25, 1030),
        rows::softmax(200, 130),
        products::linear(F32, Layout::Plain, [150, 70, 9]),
        Heads::causal(2, 70, 110, 3).sample(),
        routines::scan(ReduceOp::Sum, F32, [1, 130, 1030]),
        routines::sort(F32, false, [3, 300]),
        routines::scatter(F32, true, [37, 500, 70]),
    ];
    for sample in samples {
        interrupt.raise();
        assert!(launch(&sample, Level::best(), &stopped, false).0 == sample.outputs, "{} went on", sample.name);
        let whole = launch(&sample, Level::best(), &other, false);
        sample.expected().assert_matches(&whole.0, whole.1);
        interrupt.clear();
        assert!(launch(&sample, Level::best(), &stopped, false) == whole, "{} stayed stopped", sample.name);
    }
}

#[test]
fn maps_of_many_tiles() {
    check([maps::bias_gelu(25, 1030), maps::bias_gelu(5000, 3), maps::transpose(200, 270), maps::swing(30_000)]);
    check([maps::padded(90, 130), maps::embedding(F16, 70, 64, 9), maps::gather(F64, 30_000, 48)]);
}

#[test]
fn lookups_of_short_rows() {
    for table_rows in [11, 9] {
        check([3, 16, 40, 300].map(|width| maps::embedding(F32, 150, width, table_rows)));
    }
}

#[test]
fn reversed_rows() {
    check([[3, 50], [200, 16], [400, 3]].map(|[rows, columns]| {
        let mut b = Builder::new("reversed", Form::Map, &[rows, columns]);
        let x = b.load(F32, &[columns, -1]);
        b.store(F32, &[columns, 1], x);
        b.finish(0.0)
    }));
}

#[test]
fn rows_that_are_many_or_cut_into_pieces() {
    check([rows::softmax(200, 130), rows::layer_norm(2000, 5), rows::distances(50, 64, 9)]);
    check([
        rows::layer_norm(1, 70_001),
        rows::centred_columns(700, 40),
        rows::reductions(I64, 1, &[20, 600], &[1, 20]),
    ]);
    check([rows::reductions(I64, 0, &[300, 250], &[251, 1])]);
    check([rows::folds(F32, 600, 20), rows::folds(F64, 257, 128), rows::distances(3, 300, 48)]);
    check([rows::reductions(F32, 1, &[300, 3], &[2, 1])]);
}

#[test]
fn long_rows_of_which_there_are_none() {
    let mut b = Builder::new("no rows", Form::Rows { outer: 1 }, &[0, 100_000]);
    // No point reads this load, so its buffer is empty.
    let (x, scale) = (b.load(F32, &[100_000, 1]), b.load(F32, &[0, 0]));
    let term = b.binary(Mul, x, scale);
    let sum = b.reduce(ReduceOp::Sum, term);
    b.store_per_row(F32, &[1], sum);
    check([b.finish(0.0)]);
}

#[test]
fn partial_products_stay_in_range() {
    check([rows::extreme_products(F64, [2, 70_002], [70_002, 1]), rows::extreme_products(F32, [5, 3000], [1, 5])]);
}

#[test]
fn short_rows_that_share_a_tile() {
    check([rows::softmax(70, 48), rows::softmax(131, 16), rows::layer_norm(33, 100), rows::picked(40, 40, 40)]);
    check([F32, F64, I64].map(|dtype| rows::reductions(dtype, 1, &[45, 37], &[37, 1])));
    check([rows::reductions(F32, 2, &[3, 70, 32], &[32, 96, 1])]);
}

#[test]
fn reductions_over_pairs_of_rows() {
    let pairwise = |dtype: DType, term: usize, op, [rows, columns, depth]: [i64; 3]| {
        let mut b = Builder::new(format!("{op:?} of term {term}"), Form::Rows { outer: 3 }, &[2, rows, columns, depth]);
        let x = b.load(dtype, &[rows * depth, depth, 0, 1]);
        let y =
            b.load(dtype, &if term < 6 { [columns * depth, 0, depth, 1] } else { [columns * depth, 0, 1, columns] });
        let difference = b.binary(Sub, y, x);
        let term = match term {
            0 => b.binary(Mul, difference, difference),
            1 => {
                let (excess, weight) = (b.with_constant(Max, difference, 0.0), b.load(dtype, &[0, depth, 0, 1]));
                b.binary(Mul, weight, excess)
            }
            4 => b.unary(UnaryOp::Abs, difference),
            5 => difference,
            6.. => b.binary([Mul, Add, Min, Max][term - 6], x, y),
            2 => {
                let (of_pair, of_step) = (b.load(dtype, &[0, columns, 1, 0]), b.load(dtype, &[0, 0, 0, 1]));
                let is_less = b.binary(Lt, difference, of_pair);
                b.node(Node::Select(is_less, of_step, y))
            }
            3 => {
                let (step, last) = (b.index(0, &[0, 0, 1, 2]), b.reduce(ReduceOp::Max, difference));
                b.store_per_row(dtype, &[rows * columns, columns, 1], last);
                let step = b.node(Node::Cast(dtype.computed_as(), step));
                b.binary(Min, step, x)
            }
        };
        let biases = Vec::from_iter((0..columns).map(Scalar::I64));
        let (reduced, bias) = (b.reduce(op, term), b.load_values(dtype, &biases, &[0, 0, 1, 0]));
        let result = b.binary(Add, reduced, bias);
        b.store_per_row(dtype, &[rows * columns, columns, 1], result);
        b.finish(depth as f64)
    };
    for op in [ReduceOp::Sum, ReduceOp::Min, ReduceOp::Max] {
        check((0..4).flat_map(|term| [F32, F64, BF16, I32].map(|dtype| pairwise(dtype, term, op, [5, 70, 4]))));
        check((4..10).map(|term| pairwise(F32, term, op, [5, 20, 3])));
    }
    // Among these are a last band of less than a chunk, columns along the first axis, and several slices of the depth.
    let sizes = [[5, 961, 3], [150, 4, 3], [19, 100, 1], [6, 33, 131]];
    check([pairwise(F32, 0, ReduceOp::Sum, [5, 40, 0])]);
    check(
        sizes
            .into_iter()
            .flat_map(|sizes| [1, 2].map(|term| pairwise(F32, term, ReduceOp::Sum, sizes).sized_at_run_time())),
    );
}

#[test]
fn outputs_that_outgrow_the_caches() {
    // The first shape has rows of whole cache lines, and the second has rows that start and end inside a line.
    check([[260, 1024], [270, 1003]].map(|[rows, columns]| {
        let mut b = Builder::new("streamed", Form::Map, &[rows, columns]);
        let (x, per_row) = (b.load(F64, &[columns, 1]), b.load(F64, &[1, 0]));
        let (sum, index) = (b.binary(Add, x, per_row), b.index(0, &[7, 1]));
        let single = b.node(Node::Cast(F32.computed_as(), sum));
        let square = b.binary(Mul, single, single);
        b.overwrite(x, sum);
        for _ in 0..4 {
            for (dtype, value) in [(F64, sum), (F64, per_row), (I64, index), (F32, square), (BF16, single)] {
                b.store(dtype, &[columns, 1], value);
            }
        }
        b.store(F64, &[1, rows], sum);
        b.finish(0.0)
    }));
}

#[test]
fn rows_too_long_to_cache_their_values() {
    let mut b = Builder::new("many cached values", Form::Rows { outer: 1 }, &[2, 2000]);
    let x = b.load(I64, &[2000, 1]);
    let terms: Vec<_> = (0..100).map(|factor| b.with_constant(Mul, x, factor.into())).collect();
    let sum = terms.iter().fold(x, |sum, term| b.binary(Add, sum, *term));
    let total = b.reduce(ReduceOp::Sum, sum);
    let y = terms.iter().fold(total, |sum, term| b.binary(Add, sum, *term));
    b.overwrite(x, y);
    check([b.finish(0.0)]);
}

#[test]
fn products_of_few_rows() {
    for layout in [Layout::Plain, Layout::Transposed] {
        let sizes = [[1, 150, 530], [2, 2100, 9], [4, 33, 70], [1, 1, 33_000], [7, 144, 100]];
        check(sizes.map(|sizes| products::linear(F32, layout, sizes)));
        check([F16, BF16, I8].map(|dtype| products::linear(dtype, layout, [2, 70, 50])));
    }
}

#[test]
fn products_of_many_blocks() {
    for layout in [Layout::Plain, Layout::Transposed] {
        check([[150, 70, 9], [50, 530, 3], [9, 9, 2100]].map(|sizes| products::linear(F32, layout, sizes)));
    }
    check([products::windows(400, 6, 3, 16), products::convolution(1, 20, 2, 9)]);
    check([[50, 80, 9], [13, 531, 5], [7, 272, 1100], [5, 16, 0]].map(products::added));
    let (mut b, product) =
        products::contraction("far apart", [&[], &[66], &[70], &[10]], [(F64, &[1, 0, 66]), (F64, &[0, 1, 70])]);
    b.store(F64, &[70, 1], product);
    check([b.finish(4.0)]);
}

#[test]
fn products_of_many_small_matrices() {
    for (dtype, [batch, rows, columns, depth]) in [(F32, [1001, 3, 3, 3]), (F64, [70, 1, 2, 5]), (I64, [301, 2, 1, 4])]
    {
        let operands = [(dtype, &[rows * depth, depth, 0, 1][..]), (dtype, &[depth * columns, 0, 1, columns][..])];
        let (mut b, product) = products::contraction("small", [&[batch], &[rows], &[columns], &[depth]], operands);
        let bias = b.load(dtype, &[0, columns, 1]);
        let y = b.binary(Add, product, bias);
        b.store(dtype, &[rows * columns, columns, 1], y);
        check([b.finish(4.0)]);
    }
}

#[test]
fn convolutions_of_packed_windows() {
    let sizes = [(19, 1), (11, 1), (18, 2), (7, 3)];
    check(sizes.map(|(side, stride)| Convolution { stride, ..Convolution::new(2, 20, [side; 2]) }.sample()));
}

#[test]
fn convolutions_with_few_filters_in_a_group() {
    let depthwise = Convolution { groups: 3, ..Convolution::new(1, 1, [5, 37]) };
    let others = [
        Convolution { stride: 2, ..depthwise },
        Convolution { size: [7, 7], window: 5, dtype: F64, ..depthwise },
        Convolution { size: [3, 2], stride: 2, channels: 2, filters: 4, ..depthwise },
        Convolution { size: [40, 61], groups: 1, filters: 3, ..depthwise },
    ];
    check(others.into_iter().chain([depthwise]).map(Convolution::sample));
}

#[test]
fn convolutions_of_many_channels() {
    let small = Convolution::new(17, 19, [5, 7]);
    let others = [
        Convolution { channels: 67, size: [4, 6], ..small },
        Convolution { filters: 66, channels_last: true, ..small },
        Convolution { images: 1, size: [3, 131], ..small },
        Convolution { images: 3, size: [14, 14], ..small },
        Convolution { groups: 2, dtype: F64, ..small },
        Convolution { dtype: BF16, ..small },
    ];
    check(others.into_iter().chain([small]).map(Convolution::sample));
}

fn with_element(mut sample: Sample, input: usize, position: usize, value: f32) -> Sample {
    sample.inputs[input][4 * position..][..4].copy_from_slice(&value.to_le_bytes());
    sample
}

#[test]
fn a_pixel_reaches_only_the_windows_that_hold_it() {
    let dense = Convolution::new(16, 17, [7, 9]);
    let depthwise = Convolution { groups: 3, ..Convolution::new(1, 1, [5, 37]) };
    for shape in [dense, depthwise].into_iter().flat_map(|shape| [shape, Convolution { stride: 2, ..shape }]) {
        let (sample, threads) = (shape.sample(), threads(1));
        let last = sample.inputs[1].len() / 4 - 1;
        for (position, level) in
            [0, 38, 39, last].into_iter().zip(Level::available().collect::<Vec<_>>().iter().cycle())
        {
            let with_pixel = |value| with_element(sample.clone(), 1, position, value);
            check([f32::INFINITY, f32::NAN].map(with_pixel));
            let [plain, large, poisoned] =
                [0.0, -1e30, f32::NAN].map(|value| launch(&with_pixel(value), *level, &threads, false).0.remove(0));
            for ((plain, large), poisoned) in plain.chunks(4).zip(large.chunks(4)).zip(poisoned.chunks(4)) {
                assert!(plain == large || plain != poisoned, "{}: pixel {position} leaks", sample.name);
            }
        }
    }
}

#[test]
fn a_value_reaches_no_query_that_it_is_hidden_from() {
    for queries in [3, 100] {
        let sample = Heads::causal(1, queries, 110, 4).sample();
        let places = [(109, f32::NAN), (50, f32::INFINITY), (97, f32::NAN)];
        check(places.map(|(key, value)| with_element(sample.clone(), 2, 4 * key + 1, value)));
    }
}

#[test]
fn what_a_masked_key_holds_changes_no_bit() {
    let (threads, hidden) = (threads(1), [0, 97, 1023, 1099]);
    for (queries, transposed, dtype) in
        [(1, false, F32), (2, true, F64), (2, false, BF16), (70, false, F32), (9, true, F16)]
    {
        let heads = Heads { mask: Some(Bool), dtype, transposed, ..Heads::causal(1, queries, 1100, 20) };
        for level in Level::available() {
            let [finite, others @ ..] = [1.0, f64::NAN, f64::NEG_INFINITY].map(|poison| {
                let mut sample = heads.poisoned(&hidden, &hidden, poison);
                for row in sample.inputs[3].chunks_mut(1100) {
                    hidden.iter().for_each(|key| row[*key as usize] = 0);
                }
                launch(&sample, level, &threads, false)
            });
            assert!(others.iter().all(|other| *other == finite), "{heads:?} at {level:?}");
        }
    }
}

#[test]
fn attention_over_many_blocks() {
    let (decoding, prompt) = (Heads { features: 3, ..Heads::causal(3, 2, 1100, 17) }, Heads::causal(2, 70, 110, 3));
    check([decoding, prompt, Heads { mask: Some(Bool), diagonal: Some(-66), ..prompt }].map(Heads::sample));
    check(OUTPUTS.map(|output| Heads { output, dropout: Some(0.2), ..Heads::causal(1, 110, 140, 3) }.sample()));
    check([1, 9].map(|queries| Heads { features: 2, ..Heads::causal(1, queries, 9, 0) }.sample()));
}

#[test]
fn scans_of_many_bands_and_parts() {
    let sums = [[1, 140_001, 1], [2, 45_000, 3], [1, 130, 1030], [20, 3, 1100]];
    check(sums.map(|extents| routines::scan(ReduceOp::Sum, F32, extents)));
    check([
        routines::scan(ReduceOp::Prod, I64, [1, 70_000, 1]),
        routines::true_positions(I32, 30_001, 3),
        maps::random_words([1, 30_001], 0, [0, 1]),
    ]);
}

#[test]
fn sorts_of_every_dtype_and_of_many_chunks() {
    for descending in [false, true] {
        check(DType::ALL.into_iter().flat_map(|dtype| [60, 300].map(|n| routines::sort(dtype, descending, [3, n]))));
    }
    check([
        routines::sort(Bool, false, [2, 256]),
        routines::sort(F64, true, [9, 128]),
        routines::sort(F32, true, [9, 5]),
    ]);
    check([routines::sort(F32, true, [1, 70_001]), routines::sort(I8, false, [5, 33_000])]);
}

#[test]
fn scatters_that_threads_share() {
    check([true, false].map(|adds| routines::scatter(F32, adds, [37, 500, 70])));
    check([routines::scatter(F16, true, [300, 40_000, 2])]);
}

/// Values spread over the dtype's whole range, followed by many ordinary ones.
fn all_over(dtype: DType, count: u64) -> Vec<Scalar> {
    let spread = (0..count)
        .map(|i| dtype.read(&(i.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - 8 * dtype.bytes())).to_le_bytes()));
    let ordinary = (0..count).map(|i| Scalar::F64((i as f64 - (count / 2) as f64) * 212.4 / count as f64));
    spread.chain(ordinary.map(|value| value.cast(dtype.computed_as()))).collect()
}

#[test]
fn functions_are_accurate_over_all_floats() {
    check([F32, F64].map(|dtype| {
        let mut values = all_over(dtype, 4000);
        values.extend((1..400).map(|i| Scalar::F64(f64::from(i * i) * std::f64::consts::FRAC_PI_2)));
        values.extend((-750..750).map(|i| Scalar::F64(f64::from(i) + 0.3)));
        let mut b = Builder::new("functions", Form::Map, &[values.len() as i64]);
        let x = b.load_values(dtype, &values, &[1]);
        for &op in UnaryOp::ALL.iter().filter(|op| op.accepts(dtype.computed_as())) {
            let y = b.unary(op, x);
            b.store(dtype, &[1], y);
        }
        b.finish(0.0)
    }));
}

#[test]
fn functions_of_two_numbers_are_accurate() {
    check([F32, I64].map(|dtype| {
        let values = all_over(dtype, 150);
        let count = values.len() as i64;
        let mut b = Builder::new("functions of two", Form::Map, &[count, count]);
        let (x, y) = (b.load_values(dtype, &values, &[1, 0]), b.load_values(dtype, &values, &[0, 1]));
        for op in [Pow, Atan2, FloorDiv, Mod].into_iter().filter(|op| op.accepts(dtype.computed_as())) {
            let z = b.binary(op, x, y);
            b.store(dtype, &[count, 1], z);
        }
        b.finish(0.0)
    }));
}

#[test]
fn integers_and_floats_of_every_size_are_cast() {
    check([F32, F64, I64].map(|dtype| {
        let mut values = all_over(dtype, 500);
        values.extend((0..63).flat_map(|power| [-1, 0, 1].map(|beside| Scalar::I64((-1 << power) + beside))));
        let mut b = Builder::new("casts", Form::Map, &[values.len() as i64]);
        let x = b.load_values(dtype, &values, &[1]);
        for other in [F32, F64, I64].into_iter().filter(|other| *other != dtype) {
            let y = b.node(Node::Cast(other.computed_as(), x));
            b.store(other, &[1], y);
        }
        b.finish(0.0)
    }));
}

#[test]
fn halves_convert_exactly() {
    for dtype in [F16, BF16] {
        // Every value of the dtype, the ties between them, and the neighbours of those.
        let exact = (0..=u16::MAX).map(|bits| dtype.read(&bits.to_le_bytes()).bits() as u32);
        let tie = if dtype == F16 { 1 << 12 } else { 1 << 15 };
        let values: Vec<Scalar> = exact
            .flat_map(|bits| [bits, bits | tie, bits | (tie - 1), bits | (tie + 1)])
            .map(|bits| Scalar::F32(f32::from_bits(bits)))
            .collect();
        let mut b = Builder::new("halves", Form::Map, &[values.len() as i64]);
        let x = b.load_values(F32, &values, &[1]);
        let narrowed = b.node(Node::Narrow(dtype, x));
        b.store(F32, &[1], narrowed);
        b.store(dtype, &[1], x);
        let halves = b.load_values(dtype, &values, &[1]);
        b.store(F32, &[1], halves);
        check([b.finish_exact()]);
    }
}

#[test]
fn stores_in_place_come_after_every_load() {
    let mut b = Builder::new("swap", Form::Map, &[512]);
    let (x, y) = (b.load(F32, &[1]), b.load(F32, &[1]));
    let negated = b.unary(UnaryOp::Neg, y);
    b.overwrite(x, negated);
    b.overwrite(y, x);
    check([b.finish(0.0)]);
}

#[test]
fn a_loop_equals_its_launches() {
    // `new = sin(old[position + offset]) + number * current`
    let step = |count: i64, offset: i64| {
        let mut b = Builder::new("step", Form::Map, &[count]);
        let values = || (0..=count).map(|index| Scalar::F32(index as f32));
        let [old, current] = [offset, 0].map(|offset| {
            let at = Affine { offset: Dim::Const(offset), strides: vec![Dim::Const(1)] };
            let input = b.input(F32, values());
            b.node(Node::Load(Load { input, at, shift: None, guard: None }))
        });
        let number = b.number(Scalar::F32(0.0));
        let (sine, number) = (b.unary(UnaryOp::Sin, old), b.node(Node::Number(number)));
        let scaled = b.binary(Mul, number, current);
        let new = b.binary(Add, sine, scaled);
        b.store(F32, &[1], new);
        Compiled::new(&b.finish(0.0).kernel)
    };
    // With an offset, each point needs its neighbour's last iteration, so the tiles must not run ahead.
    for (count, offset) in [(1, 0), (5, 0), (64, 0), (5003, 0), (5003, 1)] {
        let (kernels, threads) = ([step(count, offset), step(count, 0)], threads(3));
        let (slots, sources) = ([[vec![0, 1], vec![2]], [vec![2, 3], vec![2]]], [1, 2, 0, 3]);
        let numbers = Vec::from_iter((0..21).map(|launch| Scalar::F32(0.03 * launch as f32)));
        let [together, apart] = [true, false].map(|is_loop| {
            let mut all =
                [1, 2, 3, 4].map(|seed| Vec::from_iter((0..=count).map(|index| (1 + seed * index % 7) as f32)));
            let mut buffers = all.each_mut().map(|buffer| buffer.as_mut_ptr().cast::<u8>());
            if is_loop {
                let launches = LaunchLoop::new(kernels.iter().zip(slots.clone()), &sources);
                // SAFETY: each buffer has an element more than the kernels have points.
                assert!(unsafe { launches.run(&threads, &buffers, &numbers, numbers.len()) }.is_none());
                return all;
            }
            for (launch, number) in numbers.iter().enumerate() {
                let [inputs, outputs] = &slots[launch % 2];
                let inputs = Vec::from_iter(inputs.iter().map(|&slot| buffers[slot].cast_const()));
                // SAFETY: as above.
                unsafe { kernels[launch % 2].run(&threads, &inputs, &[buffers[outputs[0]]], &[*number]) };
                buffers = if launch % 2 == 1 { sources.map(|source| buffers[source]) } else { buffers };
            }
            all
        });
        assert!(together == apart && together[0][0] != 1.0, "{count} points, with the offset {offset}");
    }
}

#[test]
fn a_long_sum_stays_accurate() {
    let count = 20_000_000;
    let mut b = Builder::new("long sum", Form::Rows { outer: 0 }, &[count]);
    let x = b.load_values(F32, &[Scalar::F32(0.1)], &[0]);
    let sum = b.reduce(ReduceOp::Sum, x);
    b.store_per_row(F32, &[], sum);
    let sample = b.finish(0.0);
    let (outputs, _) = launch(&sample, Level::available().last().unwrap(), &threads(2), false);
    let error = f32::from_le_bytes(outputs[0][..].try_into().unwrap()) / (count as f32 * 0.1) - 1.0;
    assert!(error.abs() < 3e-7, "the relative error is {error}");
}

#[test]
fn a_scatter_reaches_past_two_to_the_32() {
    const FAR: usize = (1 << 32) + 5;
    let axes = [FAR as i64 + 1, 3, 1].map(Dim::Const).to_vec();
    let kernel = Routine::Scatter(Scatter { adds: true }).kernel(U8, axes, Vec::new());
    let (positions, values, mut target) = ([FAR, 5, FAR], [7_u8, 1, 2], vec![0_u8; FAR + 1]);
    let (inputs, no_work_space) = ([positions.as_ptr().cast(), values.as_ptr()], std::ptr::dangling_mut());
    let outputs = [target.as_mut_ptr(), no_work_space, no_work_space, no_work_space];
    // SAFETY: the buffers have the kernel's sizes, and the CPU adds integers without sorting.
    unsafe { Compiled::new(&kernel).run(&threads(1), &inputs, &outputs, &[]) };
    assert_eq!([target[5], target[FAR]], [1, 9]);
}

#[test]
fn positions_pass_two_to_the_32() {
    const FAR: usize = (1 << 32) + 5;
    let mut b = Builder::new("far", Form::Map, &[2]);
    let x = b.load(U8, &[1]);
    b.store(U8, &[1], x);
    let mut kernel = b.finish(0.0).kernel;
    let Node::Load(load) = &mut kernel.body[0] else { unreachable!() };
    load.at.strides[0] = Dim::Const(FAR as i64);
    // Zeroed memory takes no room until it is touched.
    let (mut input, mut output) = (vec![0_u8; FAR + 1], [0; 2]);
    (input[0], input[FAR]) = (7, 9);
    // SAFETY: the kernel reads the first and the last byte, and writes two.
    unsafe { Compiled::new(&kernel).run(&threads(1), &[input.as_ptr()], &[output.as_mut_ptr()], &[]) };
    assert_eq!(output, [7, 9]);
}
