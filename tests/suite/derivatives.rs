//! Each derivative rule against central differences in f64, to the first and the second order and in both modes, and
//! each batching rule against a loop.
//!
//! A case is an expression in `x`, an `f64[3, 4]`. Every primitive has cases, or is listed as having no gradient.

use libtest_mimic::Trial;
use tl_kernels::{BinaryOp, ReduceOp, UnaryOp};

use crate::support::{Backend, Scratch, named_trials, outcome, root, tl};

/// The elements are distinct and far from every kink. They and the step have so few bits that f32 holds them exactly.
const INPUTS: &str = "
import fft
import linalg
let x = round(sin(arange(12).double() * 1.7 + 0.3) * 1900).reshape(3, 4) / 1024
let ids, step = tensor([2, 0, -1, 2]), 2.0 ** -16
fn firm(x) => x + tensor([[4], [6], [9]]) * eye(3, 4)
fn with_zeros(near) => near - x * tensor([[0, 1, 0, 0], [1, 0, 1, 0], [0, 1, 1, 1]])
";

/// The loss is not linear, so that the second derivative passes through a linear operation's rule too.
const COMPARISON: &str = "
fn positions(x) => arange(x.numel()).reshape(x.shape)
fn loss_of(f) => fn(x) {
    let y = f(x)
    (y * (y + 1) * (positions(y) % 5 - 1.5)).sum() + x.sum()
}
fn differences(loss) {
    let slopes = zeros_like(x).flatten()
    for at in range(x.numel()) {
        let nudge = (positions(x) == at).double() * step
        slopes[at] = (loss(x + nudge) - loss(x - nudge)) / (2 * step)
    }
    slopes.reshape(x.shape)
}
let first = loss_of(f)
let second = fn(x) => (grad(first)(x) * (positions(x) % 3 + 1) + x).sum()
assert_close(grad(first)(x), differences(first), rtol=1e-5, atol=1e-6)
assert_close(grad(second)(x), differences(second), rtol=1e-5, atol=1e-6)

let tangent = (positions(x) % 3 + 1).double()
let (value, slope), (_, pullback) = jvp(f, x, tangent), vjp(f, x)
assert_close(slope, (f(x + step * tangent) - f(x - step * tangent)) / (2 * step), rtol=1e-5, atol=1e-6)
assert_close(pullback(value), differences(fn(x) => (f(x) * value).sum() + 0 * x.sum()), rtol=1e-5, atol=1e-6)
";

const BATCHED: &str = "
let rows, loss = stack([x, x.flip(1), 0.5 * x.roll(1, 0)]), fn(x) => f(x).square().sum()
let gradients = stack([grad(loss)(row) for row in list(rows)])
assert_close(vmap(f)(rows), stack([f(row) for row in list(rows)]))
assert_close(vmap(grad(loss))(rows), gradients)
assert_close(grad(fn(rows) => vmap(loss)(rows).sum())(rows), gradients)
";

/// A case with one of these has a size or a condition that depends on `x`, which `vmap` refuses.
const DIVERGENT: [&str; 4] = ["if x", "while x", "= x[x > 0]", "[:int("];

/// A variant of `Op` or `Elementwise`, a word that shows in the IR of each of its cases, and the cases.
const STRUCTURAL: &[(&str, &str, &[&str])] = &[
    (
        "Select",
        "select",
        &["where(x[0] > 0, x[1], x[2])", "where(x > 0, 2, x) + where(x > 1, x, 3)", "x[x > 0] = x[0, 0]; x"],
    ),
    ("Cast", "cast", &["x.float().double()"]),
    ("Dequantize", "dequantize", &[]),
    (
        "Contract",
        "contract",
        &[
            "x @ x.T",
            "x.reshape(2, 2, 3) @ x.reshape(2, 3, 2)",
            "x @ x[0]",
            "x[:2, :3] @ x.reshape(2, 3, 2)",
            "x.reshape(2, 1, 2, 3) @ x[:, :3].reshape(3, 3, 1)",
            "x.reshape(2, 2, 3) @ x.T[1:, 1:].T.expand(2, 2, 3).mT",
        ],
    ),
    ("Reshape", "reshape", &["x.T.reshape(2, 6)"]),
    (
        "View",
        "view",
        &[
            "x[1:, ::2]",
            "x[::-2, 1] + x[1, :2]",
            "x.flip(0, 1).T",
            "x[:, none, 1:2].expand(2, 3, 2, 4)",
            "x.diagonal(1)",
            "x.unfold(1, 2, 2)",
            "x.unfold(1, 3, 1)",
            "x.unfold(0, 2, 1).unfold(1, 2, 1)",
            "x.flatten().unfold(0, 5, 2).unfold(1, 3, 1)",
            "x.flatten()[:int((x > 0).sum())].unfold(0, 2, 1)",
            "x[:0].sum(0) + x[0]",
            "x.flip(1).T[1:][::2, 1] * x[1][:2]",
        ],
    ),
    ("Gather", "gather", &["x[ids]", "x[:, ids]", "x[ids, ids.flip(0)]", "x.gather(1, ids.abs().expand(2, 4))"]),
    (
        "Update",
        "update",
        &[
            "x[1:, ::-2] = x[:2, :2] * 2; x",
            "cat([x, x[:1]])",
            "diag(x[0])",
            "for t in [1, 2] { x[t] = x[:t].square().sum(0) }; x * x",
        ],
    ),
    (
        "Scatter",
        "scatter",
        &[
            "x[ids[:3]] = x * 2; x",
            "x[0].scatter(0, ids.abs(), x[1])",
            "x.index_add(1, ids.abs(), x * x)",
            "x[x > 0] = x[x > 0] ** 2; x",
            "let long = x.flatten().repeat(30); long[ids] = x[0] * x[1]; long[:4] + long[-4:]",
        ],
    ),
    ("Scan", "scan", &["x.cummax(1).values", "x.cumsum(0)", "x.cumsum(1)", "x.cumprod(1)", "with_zeros(x).cumprod(1)"]),
    (
        "Attention",
        "attention",
        &[
            "attention(x, x.flip(0), x * x, causal=true)",
            "attention(x, x[:2], x[1:], mask=x[:, :2])",
            "attention(x, x, x, mask=tensor([[true], [false], [true]]))",
            "attention(x.repeat(23, 1), x, x, mask=x[:, :3].repeat(23, 1), causal=true)",
            "scaled_dot_product_attention(x.reshape(4, 3, 1).repeat(1, 23, 1), x[:2, :, none], x[1:, :, none], \
             x[0], is_causal=true, enable_gqa=true)",
        ],
    ),
    (
        "Factorize",
        "lu",
        &[
            "linalg.solve(firm(x)[:, :3], x)",
            "linalg.inv(firm(x)[:, :3].flip(0))",
            "linalg.det(x[:, :3])",
            "linalg.slogdet(firm(x)[:, :3])[1]",
        ],
    ),
    ("Factorize", "cholesky", &["linalg.cholesky(x @ x.T + eye(3))"]),
    ("Factorize", "qr", &["cat(linalg.qr(x), 1)", "cat(linalg.qr(firm(x).T))"]),
    (
        "Factorize",
        "svd",
        &[
            "let u, s, vh = linalg.svd(firm(x), false); u * s.sqrt() @ vh",
            "linalg.pinv(firm(x))",
            "linalg.lstsq(firm(x).T, x[0].sin())",
        ],
    ),
    ("Factorize", "eigh", &["let w, v = linalg.eigh(x[:, :3] + x[:, :3].T); v * w.sin() @ v.T"]),
    (
        "Substitute",
        "solve_upper",
        &[
            "linalg.solve_triangular(firm(x)[:, :3], x, upper=true)",
            "linalg.solve_triangular(ones(3, 3, dtype=f64), x, upper=true)",
        ],
    ),
    (
        "Substitute",
        "solve_unit_lower",
        &["linalg.solve_triangular(x[:, 1:], x.T, upper=true, left=false, unitriangular=true)"],
    ),
    ("Fourier", "ifft", &["view_as_real(fft.ifft(fft.fft(x, dim=0) * x))"]),
    ("Fourier", "irfft", &["fft.irfft2(fft.rfft2(x) * x[:, :3])", "fft.irfft(fft.rfft(x, 5) * x[:, :3], 5)"]),
    ("Place", "copy", &["(x.cuda() * 2).cpu() * x"]),
    ("Pin", "pin", &["@pinned let staged = x * 2; (staged.cuda() * 3).cpu()"]),
    // The surrogate itself exists only inside `grad`.
    (
        "Hint",
        "max",
        &[
            "relu(x) * sigmoid(x)",
            "max_pool2d(x[none], 2, padding=1)",
            "max_pool2d(x[none], [2, 3], 1, 1, [2, 1])",
            "tensor([[x[0, 0], 1], [x[1, 1], x.amax()]]) * x[2, :2]",
            "linspace(x[0, 0], x.amax(), 3, dtype=f64) * full([3], x[1, 1], dtype=f64)",
            "checkpoint(fn(a) => checkpoint(sin)(a @ x.T).amax(0))(x * x)",
            "custom_grad(fn(a, b) => a * b, fn(args, _, g) => [g * args[1], (g * args[0]).sum()])(x, x.amax())",
        ],
    ),
    ("If", "if", &["if x.sum() > 0 { x * x } else { x.sin() }", "if x.sum() < 0 { x * x } else { x.sin() }"]),
    (
        "While",
        "while",
        &["while x.abs().sum() > 4 { x = x.sin() * 0.7 }; x", "let n = 1; while n < 5 { x = tanh(x * n); n *= 2 }; x"],
    ),
    (
        "For",
        "for",
        &[
            "let h = x[0]; for row in x { h = tanh(h * row) + row }; h",
            "for t in range(1, 3) { x[t] += x[:t].square().sum(0); x[0, t] = x[:t + 1].sin().sum() }; x",
            "for t in range(1, 4) { if x[0, t] > 0 { x[:, t] = x[:, :t].square().sum(1) } else { x[1, t] *= x[1, 0] } }; x",
            "for i in range(3) { for j in range(i + 1) { x[i, j] = (x[:i + 1, j] * x[i, :i + 1]).sum().sin() } }; x",
            "for t in range(99) { x[t, t:] = x[:t + 1, t:].cos().sum(0); if x[t, 3] > 9 or t == 1 { break } }; x",
            "for t in range(3) { if t != 1 { x[t, ids[1:]] = x[:t + 1, :3].square().sum(0) } }; x",
        ],
    ),
];

/// These have their cases from the tables of scalar operations.
const TABULATED: &str = "Primitive Routine Control Transfer Map Unary Binary Reduce";

/// These give no float that depends on a float, or are refused under `grad`, or are made after it.
const WITHOUT_GRADIENT: &str =
    "Host Evaluate Fill Iota RandomWord TruePositions Sort Bitcast Checked Timed Yield Copy Borrow CopyInto Schedule";

pub fn trials() -> Vec<Trial> {
    let unary = UnaryOp::ALL.iter().map(|&op| (op.name(), unary_cases(op)));
    let binary = BinaryOp::ALL.iter().map(|&op| (op.name(), binary_cases(op)));
    let reductions = ReduceOp::ALL.iter().map(|&op| (op.name(), reduction_cases(op)));
    let structural = STRUCTURAL.iter().map(|(_, word, cases)| (*word, cases.iter().map(|&case| case.into()).collect()));
    let trials = unary.chain(binary).chain(reductions).chain(structural).flat_map(|(word, cases)| {
        cases.into_iter().map(move |case| {
            Trial::test(format!("derivatives/{word}: {case}"), move || {
                check(word, &case);
                Ok(())
            })
        })
    });
    trials.chain(named_trials![every_primitive_is_accounted_for]).collect()
}

fn unary_cases(op: UnaryOp) -> Vec<String> {
    use UnaryOp::{Abs, Atan, Ceil, Cos, Erf, Erfc, Exp, Expm1, Floor, Lgamma, Log, Log1p, Log2, Log10};
    use UnaryOp::{Neg, Not, Round, Rsqrt, Sin, Sqrt, Tan, Tanh, Trunc};
    let operand = match op {
        Neg | Abs | Exp | Expm1 | Sin | Cos | Tanh | Atan | Erf | Erfc | Floor | Ceil | Round | Trunc => "x",
        Sqrt | Rsqrt | Log | Log1p | Log2 | Log10 | Lgamma => "x + 2",
        Tan => "x / 2",
        Not => return Vec::new(),
    };
    vec![format!("{}({operand})", op.name())]
}

fn binary_cases(op: BinaryOp) -> Vec<String> {
    use BinaryOp::{Add, And, Atan2, Div, Eq, FloorDiv, Le, Lt, Max, Min, Mod, Mul, Ne, Or, Pow, Shl, Shr, Sub, Xor};
    let form = match op {
        Add => "A + B",
        Sub => "A - B",
        Mul => "A * B",
        Div => "A / B",
        FloorDiv => "A // B",
        Mod => "A % B",
        Pow => "(A + 2) ** B",
        Atan2 => "atan2(A, B)",
        Min => "minimum(A, B)",
        Max => "maximum(A, B)",
        And | Or | Xor | Shl | Shr | Eq | Ne | Lt | Le => return Vec::new(),
    };
    let operands = [["x", "x.flip(0, 1)"], ["x", "0.7"], ["0.7", "x"]];
    operands.map(|[a, b]| form.replace('A', a).replace('B', b)).into()
}

fn reduction_cases(op: ReduceOp) -> Vec<String> {
    let cases: &[&str] = match op {
        ReduceOp::Sum => &["x.sum()", "x.reshape(3, 2, 2).sum([0, 2])"],
        ReduceOp::Prod => &["x.prod(0)", "with_zeros(x).prod(1)"],
        ReduceOp::Min => &["x.amin(0)", "x.reshape(3, 2, 2).amin([0, 2])"],
        ReduceOp::Max => &["x.amax()", "x.amax(1)"],
        ReduceOp::ArgMin | ReduceOp::ArgMax => &[],
    };
    cases.iter().map(|&case| case.into()).collect()
}

fn check(word: &str, case: &str) {
    let definitions = format!("{INPUTS}\nfn f(x) {{ {case} }}\n");
    let alone = Scratch::with_program(&format!("{definitions}print(f(x))"));
    let ir = outcome(tl(Backend::Cpu).current_dir(alone.path()).args(["ir", "main.tl", "--after", "copies"])).printed();
    assert!(ir.split_whitespace().any(|found| found == word), "it has no `{word}`:\n{ir}");
    let run = |comparison: &str| {
        let compared = Scratch::with_program(&format!("{definitions}{comparison}"));
        outcome(tl(Backend::Cpu).current_dir(compared.path()).args(["run", "main.tl"]))
    };
    run(COMPARISON).printed();
    let batched = run(BATCHED);
    if DIVERGENT.iter().any(|words| case.contains(words)) {
        assert!(batched.stderr.contains("differs from row to row"), "{}", batched.stderr);
    } else {
        batched.printed();
    }
}

/// A test of the binary cannot match on its types, so this reads their variants from the source.
fn every_primitive_is_accounted_for() {
    let files =
        ["src/ir/op.rs", "src/ir/primitive/mod.rs", "src/ir/primitive/elementwise.rs", "kernels/src/kernel/routine.rs"];
    let source = files.map(|file| std::fs::read_to_string(root().join(file)).unwrap()).concat();
    let variants_of = |name: &str| {
        let body = source.split_once(&format!("pub enum {name} {{\n")).unwrap().1.split_once("\n}").unwrap().0;
        let starts = body.lines().filter_map(|line| line.trim().split(|c: char| !c.is_alphanumeric()).next());
        starts.filter(|start| start.starts_with(char::is_uppercase))
    };
    let mut variants: Vec<&str> = ["Op", "Control", "Transfer", "Primitive", "Elementwise", "Routine"]
        .into_iter()
        .flat_map(variants_of)
        .collect();
    let listed = [TABULATED, WITHOUT_GRADIENT].into_iter().flat_map(str::split_whitespace);
    let mut known: Vec<&str> = listed.chain(STRUCTURAL.iter().map(|(variant, ..)| *variant)).collect();
    variants.sort_unstable();
    known.sort_unstable();
    known.dedup();
    assert_eq!(variants, known);
}
