//! Makes a well-typed program from a seed.
//!
//! Expressions are made from the top down: a rule is asked for a type, and asks for its operands' types in turn.
//! A new operation is a function of that kind, and a row in its module's `RULES`.

mod control;
mod elementwise;
mod expression;
mod floats;
mod gradients;
mod halves;
mod images;
mod indexing;
mod layers;
mod leaves;
mod products;
mod reductions;
mod rounding;
mod scope;
mod sequences;
mod statements;
mod types;
mod updates;
mod views;

use std::ops::RangeInclusive;

use self::scope::{Context, Device, Scope};
use self::types::{DType, Expr, Size, Type};
use crate::choices::Choices;

/// Each line of output starts with how closely another run must match it. See `crate::compare`.
const SHOW: &str = "fn show(tolerance, x) => print(tolerance, x.dtype, x.shape, x)";
/// For an exact tensor that `print` would shorten.
const DIGEST: &str = "@cpu fn digest(x) => (x.long().flatten() * (arange(x.numel()) % 251 + 1)).sum()";
/// A float number is printed with as many digits as tell it from every other, where a tensor gets only 6.
const BITS: &str = r#"@cpu fn bits(x) { for element in x.flatten() { print("bits", x.dtype, float(element)) } }"#;

#[derive(Clone, Copy)]
pub enum Kind {
    /// Every kind of statement and operation, mostly on whole numbers.
    General,
    /// Elementwise operations on any floats, compared bit for bit.
    Bitwise,
    /// One product, convolution or attention of halves on a GPU.
    Halves,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    /// A few kernels on a GPU, since compiling each takes far longer than a whole run on the CPU.
    Small,
    /// Many statements, mostly on small tensors.
    Full,
    /// A few statements on tensors that are long in several dimensions, so that kernels cut them into blocks.
    Large,
}

pub struct Program {
    pub source: String,
    /// The value for `--device`.
    pub default_device: &'static str,
}

/// An expression in a program, and a shorter one of its type that keeps every promise made about its elements.
pub struct Simplification {
    pub from: String,
    pub to: String,
}

impl Program {
    /// The same work with no GPU, and so with no copy to plan.
    pub fn source_for_cpu(&self) -> String {
        self.source.replace("cuda(1)", "cpu").replace("cuda", "cpu")
    }
}

struct Generator {
    scale: Scale,
    choices: Choices,
    /// A factor for the odds of the rule at each position. Uneven odds make rare combinations likelier.
    tastes: Vec<usize>,
    /// The few that this program uses, so that its tensors often fit each other.
    dtypes: Vec<DType>,
    sizes: Vec<Size>,
    devices: Vec<Device>,
    most_elements: usize,
    /// With this many expressions the program opens no more blocks, and soon ends.
    enough_expressions: usize,
    scope: Scope,
    context: Context,
    /// The declarations at the top, which grow as leaves ask for data.
    inputs: Vec<String>,
    lines: Vec<String>,
    /// Every expression so far, each after those inside it.
    expressions: Vec<(Expr, Type)>,
    simplifications: Vec<Simplification>,
}

/// A way to make something, and how often to try it. It gives `None` where it does not apply.
type Weighted<Rule> = (usize, Rule);

pub fn generate(seed: u64, kind: Kind, scale: Scale) -> (Program, Vec<Simplification>) {
    let mut choices = Choices::new(seed);
    let layouts: [(Device, &[Device]); 5] = [
        ("cpu", &["cpu"]),
        ("cuda", &["cuda"]),
        ("cpu", &["cpu", "cuda"]),
        ("cpu", &["cpu", "cuda", "cuda(1)"]),
        ("cuda", &["cpu", "cuda", "cuda(1)"]),
    ];
    let weights = match scale {
        Scale::Small => [0, 2, 5, 3, 1],
        Scale::Full => [5, 1, 3, 2, 1],
        Scale::Large => [9, 0, 1, 0, 0],
    };
    let (default_device, devices) = layouts[choices.weighted(&weights)];
    let common = choices.pick(&[DType::F32, DType::F32, DType::F32, DType::I64, DType::F64]);
    let dtypes = vec![common, choices.pick(&DType::ALL), choices.pick(&DType::ALL)];
    let mut generator = Generator {
        scale,
        tastes: (0..64).map(|_| choices.pick(&[1, 1, 4, 4, 4, 16])).collect(),
        enough_expressions: choices.pick(&[15, 15, 25, 25, 40, 100]),
        choices,
        dtypes,
        sizes: Vec::new(),
        devices: devices.to_vec(),
        most_elements: 0,
        scope: Scope::default(),
        context: Context::at_top(default_device),
        inputs: Vec::new(),
        lines: Vec::new(),
        expressions: Vec::new(),
        simplifications: Vec::new(),
    };
    generator.choose_sizes();
    match kind {
        Kind::General => generator.top_level(),
        Kind::Bitwise => generator.float_chains(),
        Kind::Halves => generator.work_on_halves(),
    }
    let body = [generator.inputs, generator.lines].concat().join("\n");
    let helpers = [(SHOW, "show("), (DIGEST, "digest("), (BITS, "bits("), (gradients::AGREE, "agree(")]
        .into_iter()
        .filter(|(_, call)| body.contains(call));
    let source = helpers.map(|(helper, _)| format!("{helper}\n")).collect::<String>() + &body + "\n";
    (Program { source, default_device }, generator.simplifications)
}

impl Generator {
    fn choose_sizes(&mut self) {
        let mut sizes = if self.scale == Scale::Large { self.long_sizes() } else { self.mixed_sizes() };
        sizes.extend(self.choices.percent(8).then_some(0));
        for size in sizes {
            let size = if self.choices.percent(20) { self.hidden(size) } else { Size::fixed(size) };
            self.sizes.push(size);
        }
    }

    fn long_sizes(&mut self) -> Vec<usize> {
        // Now and then more than the caches hold, since stores then go past them.
        self.most_elements = if self.choices.percent(3) { 6_000_000 } else { 400_000 };
        let ranges =
            [1..=13, 14..=70, 14..=200, 100..=600, 500..=if self.choices.percent(25) { 20_000 } else { 2_500 }];
        let size = |range: RangeInclusive<usize>| {
            let unit = if *range.start() > 1 { self.choices.pick(&[1, 1, 16, 64]) } else { 1 };
            self.choices.among(range).next_multiple_of(unit)
        };
        ranges.map(size).to_vec()
    }

    fn mixed_sizes(&mut self) -> Vec<usize> {
        // Beyond a vector register or a warp, beyond a tile or a block, and enough to be shared among threads.
        let classes: [(&[usize], usize); 4] = [
            (&[3, 4, 6], 600),
            (&[9, 16, 17, 24, 31, 32, 33, 48, 64, 65], 5_000),
            (&[100, 128, 255, 256, 257, 515, 1024, 1031], 20_000),
            (&[4096, 4099, 33_000, 70_001], 300_000),
        ];
        let weights = if self.scale == Scale::Small { [50, 35, 13, 2] } else { [58, 28, 12, 2] };
        let class = self.choices.weighted(&weights);
        self.most_elements = classes[class].1;
        let second_class = self.choices.below(class.max(1) + 1).min(class).min(2);
        let small = [1, 2, 2, 3, 3, 4, 5, 7, 8];
        [classes[class].0, classes[second_class].0, &small, &small].map(|sizes| self.choices.pick(sizes)).to_vec()
    }

    /// A size whose value the compiler cannot know.
    fn hidden(&mut self, size: usize) -> Size {
        let name = self.scope.fresh_name("n");
        self.inputs.push(format!("let {name} = int(tensor({size}, device=cpu))"));
        let mut hidden = Size::named(&name, size, size);
        hidden.is_global = true;
        hidden
    }

    /// Whether the program is to have few operations.
    fn is_brief(&self) -> bool {
        self.scale != Scale::Full
    }

    fn is_long_enough(&self) -> bool {
        self.expressions.len() >= self.enough_expressions
    }

    fn pick_rule<Rule: Copy>(&mut self, rules: &[Weighted<Rule>]) -> Rule {
        let weights = rules.iter().zip(self.tastes.iter().cycle()).map(|((weight, _), taste)| weight * taste);
        rules[self.choices.weighted(&weights.collect::<Vec<_>>())].1
    }

    /// Runs `make` in a context that `change` has altered.
    fn with<T>(&mut self, change: impl FnOnce(&mut Context), make: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.context.clone();
        change(&mut self.context);
        let made = make(self);
        self.context = outer;
        made
    }

    fn any_dtype(&mut self) -> DType {
        let dtype = self.choices.pick(&self.dtypes);
        // A gradient in 16 bits is too rough to compare.
        if self.context.is_differentiated && dtype.is_float() && dtype.is_narrow() { DType::F32 } else { dtype }
    }

    fn any_device(&mut self) -> Device {
        self.choices.pick(&self.devices)
    }

    /// A size for a further dimension of `ty`, which leaves it small enough.
    fn any_size(&mut self, ty: &Type) -> Size {
        let favourite = self.context.favourite.iter().flat_map(|variable| &variable.ty.shape);
        let known: Vec<Size> = self.sizes.iter().chain(self.scope.sizes()).chain(favourite).cloned().collect();
        let size = self.choices.pick(&known);
        let fitting = [size, Size::fixed(2)].into_iter().find(|size| ty.volume() * size.most <= self.most_elements);
        fitting.unwrap_or(Size::fixed(1))
    }

    fn any_type(&mut self) -> Type {
        let dtype = self.any_dtype();
        let (is_borrowed, rank) = (self.choices.percent(40), self.choices.weighted(&[1, 5, 9, 4, 2]));
        match self.pick_variable(|_| is_borrowed) {
            Some(variable) => Type::exact(dtype, variable.ty.shape),
            None => (0..rank).fold(Type::exact(dtype, Vec::new()), |ty, _| {
                let (dim, size) = (self.choices.among(0..=ty.rank()), self.any_size(&ty));
                ty.with_new(dim, size)
            }),
        }
    }

    /// One of the dimensions of `ty` whose size is `suitable`.
    fn any_dim(&mut self, ty: &Type, suitable: impl Fn(&Size) -> bool) -> Option<usize> {
        self.choices.shuffled((0..ty.rank()).collect()).into_iter().find(|&dim| suitable(&ty.shape[dim]))
    }

    /// Gives `ty` back if an operand may be that large.
    fn affordable(&self, ty: Type) -> Option<Type> {
        (ty.volume() <= self.most_elements && ty.rank() <= 5).then_some(ty)
    }
}

/// Lets a rule give up: `require(condition)?`.
fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}
