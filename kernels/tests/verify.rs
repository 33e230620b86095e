//! Tests the checks that come before a launch: that a kernel is well formed, and that it stays in bounds.

use tl_kernels::BinaryOp::{Add, And, Le, Lt, Mul, Or};
use tl_kernels::DType::{Bool, F16, F32, I64};
use tl_kernels::samples::attention::Heads;
use tl_kernels::samples::products::{self, Layout};
use tl_kernels::samples::{self, Builder, Sample, maps, routines, rows};
use tl_kernels::{Dim, Form, Kernel, Node, NodeId, ReduceOp, Scalar, ScalarType, UnaryOp};

fn sizes(buffers: &[Vec<u8>]) -> Vec<usize> {
    buffers.iter().map(Vec::len).collect()
}

fn fits(sample: &Sample) -> bool {
    assert!(sample.kernel.is_well_typed(), "{}", sample.name);
    sample.kernel.stays_in_bounds(&sample.numbers, &sizes(&sample.inputs), &sizes(&sample.outputs), false)
}

/// Whether the launch has no point and no row.
fn does_nothing(Sample { kernel, numbers, .. }: &Sample) -> bool {
    let outer = if let Form::Rows { outer } = kernel.form { outer } else { kernel.axes.len() };
    kernel.axes[..outer].iter().any(|extent| extent.resolve(numbers) == 0)
}

#[test]
fn the_samples_are_well_typed_until_an_output_changes_its_type() {
    for Sample { name, mut kernel, .. } in samples::all() {
        assert!(kernel.is_well_typed(), "{name}");
        let output = &mut kernel.outputs[0];
        *output = if output.is_float() { I64 } else { F32 };
        // A bitcast gives any dtype.
        assert_eq!(kernel.is_well_typed(), name.starts_with("bitcast"), "{name}");
    }
}

#[test]
fn a_kernel_that_lacks_any_part_is_ill_typed() {
    for Sample { name, kernel, .. } in samples::all() {
        let removals: [fn(&mut Kernel) -> bool; 6] = [
            |kernel| kernel.inputs.pop().is_some(),
            |kernel| kernel.outputs.pop().is_some(),
            |kernel| kernel.numbers.pop().is_some(),
            |kernel| kernel.axes.pop().is_some(),
            |kernel| kernel.body.pop().is_some(),
            |kernel| kernel.stores.first_mut().is_some_and(|store| store.at.strides.pop().is_some()),
        ];
        for (part, remove) in removals.into_iter().enumerate() {
            let mut damaged = kernel.clone();
            assert!(!remove(&mut damaged) || !damaged.is_well_typed(), "{name} without part {part}");
        }
    }
}

#[test]
fn each_rule_of_a_form_is_checked() {
    let refuses = |sample: &Sample, damage: &dyn Fn(&mut Kernel)| {
        let mut kernel = sample.kernel.clone();
        damage(&mut kernel);
        assert!(!kernel.is_well_typed(), "{}: {kernel:?}", sample.name);
    };
    let (map, norm) = (&maps::gather(F32, 9, 50), &rows::layer_norm(3, 8));
    let (first, last) = (NodeId(0), NodeId(map.kernel.body.len()));
    let bad_nodes = [
        Node::Product,
        Node::Reduce(ReduceOp::Sum, first),
        Node::Number(0),
        Node::Unary(UnaryOp::Neg, last),
        Node::Unary(UnaryOp::Sqrt, first),
        Node::Select(first, first, first),
        Node::Narrow(F16, first),
    ];
    bad_nodes.into_iter().for_each(|node| refuses(map, &|kernel| kernel.body.push(node.clone())));
    refuses(map, &|kernel| kernel.checks[0].holds = last);
    refuses(map, &|kernel| kernel.stores[0].per_row = true);
    refuses(&map.clone().sized_at_run_time(), &|kernel| kernel.numbers[0] = ScalarType::F64);
    refuses(norm, &|kernel| kernel.form = Form::Rows { outer: 3 });
    refuses(norm, &|kernel| kernel.stores[2].value = first);
    refuses(norm, &|kernel| kernel.stores[2].at.strides[1] = Dim::Const(1));
    for rows in [0, 2, usize::MAX] {
        refuses(&products::linear(F32, Layout::Plain, [3, 4, 5]), &|kernel| {
            let Form::Contraction(product) = &mut kernel.form else { unreachable!() };
            product.rows = rows;
        });
    }
    refuses(&Heads::causal(1, 2, 3, 4).sample(), &|kernel| kernel.numbers[0] = ScalarType::F64);
    refuses(&routines::scan(ReduceOp::ArgMax, F32, [1, 2, 3]), &|_| ());
    refuses(&routines::scan(ReduceOp::Sum, Bool, [1, 2, 3]), &|_| ());
}

/// A sample's buffers end with the last element that it may touch.
#[test]
fn the_samples_stay_in_bounds_until_any_buffer_is_one_element_short() {
    for sample in samples::all() {
        let Sample { name, kernel, inputs, outputs, numbers, .. } = &sample;
        assert!(fits(&sample), "{name}");
        let (exact, dtypes) =
            ([sizes(inputs), sizes(outputs)].concat(), [&kernel.inputs[..], &kernel.outputs].concat());
        for (buffer, dtype) in dtypes.into_iter().enumerate().filter(|(buffer, _)| exact[*buffer] > 0) {
            let mut short = exact.clone();
            // No neighbour of a stencil's points is the last corner of its grid.
            short[buffer] -= dtype.bytes() * if name.starts_with("stencil") && buffer == 0 { 2 } else { 1 };
            let (inputs, outputs) = short.split_at(inputs.len());
            let passes = kernel.stays_in_bounds(numbers, inputs, outputs, false);
            assert_eq!(passes, does_nothing(&sample), "{name}: buffer {buffer}");
        }
    }
}

#[test]
fn only_a_cpu_that_does_not_sort_needs_no_work_space() {
    let cases = [
        (routines::scatter(F32, true, [7, 40, 3]), true),
        (routines::scatter(F16, false, [7, 40, 3]), true),
        (routines::scatter(F16, true, [7, 40, 3]), false),
        (routines::sort(F32, false, [2, 9]), false),
    ];
    for (Sample { name, kernel, inputs, mut outputs, .. }, passes_on_cpu) in cases {
        outputs[1..].fill(Vec::new());
        let passes = [true, false].map(|on_cpu| kernel.stays_in_bounds(&[], &sizes(&inputs), &sizes(&outputs), on_cpu));
        assert_eq!(passes, [passes_on_cpu, false], "{name}");
    }
}

#[test]
fn an_empty_row_still_loads_and_stores_its_own_values() {
    let mut b = Builder::new("empty rows", Form::Rows { outer: 1 }, &[3, 0]);
    let (x, bias) = (b.load(F32, &[0, 1]), b.load_values(F32, &[Scalar::F32(1.0); 3], &[1, 0]));
    // This load varies along the row only through its shift.
    let (position, nothing) = (b.load(I64, &[0, 1]), b.input(F32, []));
    let looked_up = b.load_from(nothing, 0, &[0, 0], Some(position), None);
    let term = b.binary(Add, x, looked_up);
    let sum = b.reduce(ReduceOp::Sum, term);
    let y = b.binary(Add, sum, bias);
    b.store_per_row(F32, &[1], y);
    let Sample { kernel, .. } = b.finish(0.0);
    let passes = |bias, output| kernel.stays_in_bounds(&[], &[0, bias, 0, 0], &[output], true);
    assert_eq!([passes(12, 12), passes(8, 12), passes(12, 8)], [true, false, false]);
}

/// Reads 4 elements from `4 * position` on in a table of 40, where `guard` is true.
fn lookup(guard: impl Fn(&mut Builder, NodeId) -> Option<NodeId>) -> Sample {
    let mut b = Builder::new("lookup", Form::Map, &[5, 4]);
    let position = b.load(I64, &[1, 0]);
    let (guard, shift, table) = (guard(&mut b, position), b.with_constant(Mul, position, 4.0), b.random_input(F32, 40));
    let x = b.load_from(table, 0, &[0, 1], Some(shift), guard);
    b.store(F32, &[4, 1], x);
    b.finish(0.0)
}

#[test]
fn a_gather_passes_only_if_its_guard_bounds_it() {
    let between = |low: f64, join, op, high: f64| {
        fits(&lookup(|b, position| {
            let low = b.constant(I64, low);
            let (above, below) = (b.binary(Le, low, position), b.with_constant(op, position, high));
            Some(b.binary(join, above, below))
        }))
    };
    assert!(between(0.0, And, Lt, 10.0) && between(0.0, And, Le, 9.0));
    assert!(between(50.0, And, Lt, 50.0), "a guard that is never true reads nothing");
    assert!(!between(-1.0, And, Lt, 10.0) && !between(0.0, And, Le, 10.0) && !between(0.0, Or, Lt, 10.0));
    assert!(!between(2_f64.powi(62), And, Le, 2_f64.powi(62)), "the shift wraps");
    assert!(!fits(&lookup(|_, _| None)));
    assert!(!fits(&lookup(|b, position| Some(b.with_constant(Lt, position, 10.0)))));
    assert!(!fits(&lookup(|b, _| Some(b.load(Bool, &[1, 0])))));
    assert!(fits(&lookup(|b, _| Some(b.constant(Bool, 0.0)))));
}

#[test]
fn a_shift_that_divides_is_bounded() {
    assert!(fits(&maps::flattened_transpose(7, 9, 60)));
    assert!(!fits(&maps::flattened_transpose(7, 9, 64)));
}

/// Whatever passes is run by the reference evaluator, which panics on an access out of bounds.
#[test]
fn no_number_breaks_the_check_or_gets_past_it() {
    let extremes = [i64::MIN, i64::MIN + 1, -(1 << 62), 1 << 32, 1 << 62, i64::MAX];
    let small = [
        maps::stencil(5),
        maps::padded(2, 3),
        maps::embedding(F32, 3, 2, 11),
        maps::flattened_transpose(3, 4, 12),
        rows::picked(2, 3, 3),
        rows::layer_norm(2, 0),
        products::linear(F32, Layout::Transposed, [2, 3, 4]),
        Heads { mask: Some(Bool), diagonal: None, ..Heads::causal(2, 2, 3, 2) }.sample(),
        routines::true_positions(I64, 300, 3),
        routines::scan(ReduceOp::Sum, F32, [2, 3, 2]),
        routines::sort(F32, false, [2, 3]),
        routines::scatter(F32, true, [3, 4, 2]),
    ];
    for sample in small.map(Sample::sized_at_run_time) {
        for (position, number) in sample.numbers.iter().enumerate() {
            let Scalar::I64(old) = *number else { continue };
            let is_extent = sample.kernel.axes.contains(&Dim::Number(position));
            for new in extremes.into_iter().chain([-1, 0, old - 1, old + 1]) {
                let mut changed = sample.clone();
                changed.numbers[position] = Scalar::I64(new);
                if fits(&changed) {
                    assert!(new >= 0 || !is_extent, "{}: an extent is {new}", sample.name);
                    _ = (!extremes.contains(&new)).then(|| changed.expected());
                }
            }
        }
        let Sample { kernel, numbers, inputs, outputs, .. } = &sample;
        for extreme in extremes {
            let all = numbers.iter().map(|number| Scalar::I64(extreme).cast(number.ty()));
            assert!(!kernel.stays_in_bounds(&Vec::from_iter(all), &sizes(inputs), &sizes(outputs), true));
        }
        assert!(!kernel.stays_in_bounds(&numbers[1..], &sizes(inputs), &sizes(outputs), true));
        assert!(!kernel.stays_in_bounds(numbers, &sizes(inputs), &[], true));
    }
}
