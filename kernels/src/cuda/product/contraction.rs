//! Generates matrix products: tiles of three shapes, matrix-vector kernels for both layouts, and short sums.
//!
//! When the outputs are too few to fill a GPU, the depth is split into parts that different blocks sum (split-K). The
//! parts are added in order before the epilogue: for tiles by a second launch, and otherwise by the last part to
//! arrive.

use super::{ENOUGH_WARPS, gemm, templates};
use crate::cuda::Bindings;
use crate::cuda::body::Body;
use crate::cuda::code::{Code, emit};
use crate::cuda::indexing::{Group, body_fits_32_bits, fit_32_bits};
use crate::cuda::strategy::{ANY, Entry, Generator, LaunchConfig, Rules, Split, WARP};
use crate::{Affine, Contraction, Kernel, Operand, Scalar, ScalarType};

/// The threads in a block, for every strategy except tiles.
const THREADS: u64 = 128;
/// How many lines a warp multiplies by a vector at once, so that it reads the vector less often.
const LINES_AT_ONCE: u64 = 4;
/// The columns of a tile that one thread holds.
const THREAD_COLUMNS: u64 = 4;
const PARTIAL_BYTES: u64 = 2 << 20;
const FINISH_ENTRY: &str = "finish_product";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Lhs,
    Rhs,
}

#[derive(Clone, Copy, PartialEq)]
enum Strategy {
    /// A thread for each output.
    ShortSums,
    /// A warp for each output.
    Dots,
    /// This side is a matrix, and the other a vector.
    Matrix(Side),
    FewRows,
    FewColumns,
    Tiles,
}

/// The strategy is chosen by the rows, the columns and the depth.
const RULES: Rules<Strategy, 3> = Rules(&[
    (Strategy::ShortSums, [ANY, ANY, 4]),
    (Strategy::ShortSums, [4, ANY, 16]),
    (Strategy::ShortSums, [ANY, 4, 16]),
    (Strategy::ShortSums, [16, 16, 32]),
    (Strategy::Dots, [8, 8, ANY]),
    (Strategy::Dots, [1, 32, ANY]),
    (Strategy::Dots, [32, 1, ANY]),
    (Strategy::Matrix(Side::Rhs), [1, ANY, ANY]),
    (Strategy::Matrix(Side::Lhs), [ANY, 1, ANY]),
    (Strategy::FewColumns, [ANY, 16, ANY]),
    (Strategy::FewRows, [48, ANY, ANY]),
    (Strategy::FewColumns, [ANY, 32, ANY]),
    (Strategy::Tiles, [ANY, ANY, ANY]),
]);

/// How a strategy divides the work among threads.
struct Layout {
    name: &'static str,
    threads: u64,
    /// The rows and columns of one task.
    task: [u64; 2],
    /// The threads that work on one task.
    team: u64,
    /// The fewest steps that are worth a part of their own.
    min_span: u64,
    template: Template,
}

impl Layout {
    /// Whether a second launch adds up the parts. A tile has too many partial sums for its last block to add alone.
    fn finishes_separately(&self) -> bool {
        matches!(self.template, Template::Tiles(_))
    }
}

enum Template {
    ShortSums,
    Along(Side, u64),
    Across(Side),
    /// The number is how many rows of sums one thread holds.
    Tiles(u64),
}

pub struct ContractionForm<'a> {
    pub kernel: &'a Kernel,
    pub product: &'a Contraction,
}

impl ContractionForm<'_> {
    pub fn batches(&self) -> Group {
        Group::new(0, &self.kernel.axes[..self.product.batch])
    }

    pub fn lines(&self, side: Side) -> Group {
        let (rows, columns) = (self.product.batch, self.product.batch + self.product.rows);
        match side {
            Side::Lhs => Group::new(rows, &self.kernel.axes[rows..columns]),
            Side::Rhs => Group::new(columns, &self.kernel.axes[columns..]),
        }
    }

    pub fn depth(&self) -> Group {
        Group::new(self.kernel.axes.len(), &self.product.depth)
    }

    fn sizes(&self) -> [Group; 3] {
        [self.lines(Side::Lhs), self.lines(Side::Rhs), self.depth()]
    }

    fn operand(&self, side: Side) -> &Operand {
        if side == Side::Lhs { &self.product.lhs } else { &self.product.rhs }
    }

    /// Whether an operand's steps lie closer together in memory than its lines do.
    fn lies_along_depth(&self, side: Side) -> bool {
        let spacing = |axes: Group| axes.spacing(&self.operand(side).at).filter(|gap| *gap > 0).unwrap_or(ANY);
        spacing(self.depth()) < spacing(self.lines(side))
    }

    fn layout(&self, strategy: Strategy) -> Layout {
        let layout =
            |name, task, team, min_span, template| Layout { name, threads: THREADS, task, team, min_span, template };
        let tiles = |name, [rows, columns]: [u64; 2], high| {
            let threads = rows / high * columns / THREAD_COLUMNS;
            Layout { threads, ..layout(name, [rows, columns], threads, 64, Template::Tiles(high)) }
        };
        match strategy {
            Strategy::ShortSums => layout("product_of_short_sums", [1, 1], 1, ANY, Template::ShortSums),
            Strategy::Dots => layout("product_by_dots", [1, 1], WARP, 512, Template::Along(Side::Rhs, 1)),
            Strategy::Matrix(side) => {
                let name = if side == Side::Lhs { "matrix_times_vector" } else { "vector_times_matrix" };
                let task = |lines| if side == Side::Lhs { [lines, 1] } else { [1, lines] };
                if self.lies_along_depth(side) {
                    layout(name, task(LINES_AT_ONCE), WARP, 256, Template::Along(side, LINES_AT_ONCE))
                } else {
                    layout(name, task(THREADS), THREADS, 64, Template::Across(side))
                }
            }
            Strategy::FewRows => tiles("product_of_few_rows", [16, 128], 4),
            Strategy::FewColumns => tiles("product_of_few_columns", [128, 16], 4),
            // A tile's sums must fit in 48 KB of shared memory.
            Strategy::Tiles if self.product.ty == ScalarType::F32 => tiles("product_by_tiles", [128, 64], 8),
            Strategy::Tiles => tiles("product_by_tiles", [64, 64], 4),
        }
    }

    fn layouts(&self) -> Vec<Layout> {
        let strategies = RULES.reachable(self.sizes().map(|axes| axes.constant()));
        strategies.into_iter().map(|strategy| self.layout(strategy)).collect()
    }

    fn entry(&self, layout: &Layout) -> Entry {
        let Layout { name, threads, task: [rows, columns], .. } = *layout;
        let call = match layout.template {
            Template::ShortSums => format!("short_sums<{threads}>(kernel)"),
            Template::Along(side, lines) => format!("vector_along<{threads}, {lines}>(kernel, {side:?}{{}}, split)"),
            Template::Across(side) => format!("vector_across<{threads}>(kernel, {side:?}{{}}, split)"),
            Template::Tiles(high) => {
                let [lhs, rhs] = [Side::Lhs, Side::Rhs].map(|side| self.lies_along_depth(side));
                format!("tiles<{rows}, {columns}, {high}, {THREAD_COLUMNS}, {lhs}, {rhs}>(kernel, split)")
            }
        };
        Entry { name, threads, call, needs_registers: matches!(layout.template, Template::Tiles(_)) }
    }

    fn may_split(&self, layout: &Layout) -> bool {
        self.depth().constant().unwrap_or(ANY) / layout.min_span > 1
    }

    fn may_finish_separately(&self) -> bool {
        let [rows, columns, depth] = self.sizes();
        self.layouts().iter().any(|layout| layout.finishes_separately() && self.may_split(layout))
            || gemm::suits(self, [self.batches(), rows, columns, depth].map(|axes| axes.constant()))
    }

    fn write_operand(&self, code: &mut Code, side: Side) {
        let Operand { input, at } = self.operand(side);
        let start = Affine { offset: at.offset, ..self.batches().part_of(at) };
        code.method(&format!("auto line({side:?}, Index batch, Index line)"), |code| {
            self.batches().write_positions(code, "batch");
            self.lines(side).write_positions(code, "line");
            emit!(code, "return in{input} + ({start}) + ({});", self.lines(side).part_of(at));
        });
        code.method(&format!("i64 step({side:?}, Index step)"), |code| {
            self.depth().write_positions(code, "step");
            emit!(code, "return {};", self.depth().part_of(at));
        });
    }
}

/// The launch that runs the epilogue for `count` outputs from `first` on, whose `parts` are in scratch memory. If there
/// are no parts, it computes the sums itself.
pub fn finishing_config(first: u64, count: u64, parts: u64) -> LaunchConfig {
    let split = Split { parts, span: count, stage: first };
    LaunchConfig { split, ..LaunchConfig::whole(FINISH_ENTRY, count.div_ceil(THREADS), THREADS) }
}

impl Generator for ContractionForm<'_> {
    fn fits_32_bits(&self, numbers: &[Scalar]) -> bool {
        let operand_fits = |side: Side| {
            let axes = [self.batches().0, self.lines(side).0, self.depth().0].concat();
            let at = &self.operand(side).at;
            let (strides, extents): (_, Vec<_>) =
                axes.iter().map(|(axis, extent)| (at.strides[*axis], *extent)).unzip();
            fit_32_bits(&extents, [&Affine { offset: at.offset, strides }], numbers)
        };
        body_fits_32_bits(self.kernel, numbers) && operand_fits(Side::Lhs) && operand_fits(Side::Rhs)
    }

    fn templates(&self) -> String {
        templates(self.product.ty, include_str!("contraction.cuh"))
    }

    fn write_members(&self, code: &mut Code) {
        let [rows, columns, depth] = self.sizes();
        code.getter("Index batches()", &self.batches().count_text());
        code.getter("Index lines(Lhs)", &rows.count_text());
        code.getter("Index lines(Rhs)", &columns.count_text());
        code.getter("Index depth()", &depth.count_text());
        self.write_operand(code, Side::Lhs);
        self.write_operand(code, Side::Rhs);
        code.method("void finish(Index batch, Index row, Index column, Value product)", |code| {
            self.batches().write_positions(code, "batch");
            rows.write_positions(code, "row");
            columns.write_positions(code, "column");
            Body::new(self.kernel).write_point(code);
        });
    }

    fn entries(&self) -> Vec<Entry> {
        let finish = Entry::new(FINISH_ENTRY, THREADS, format!("finish_parts<{THREADS}>(kernel, split)"));
        self.layouts()
            .iter()
            .map(|layout| self.entry(layout))
            .chain(self.may_finish_separately().then_some(finish))
            .collect()
    }

    fn partial_bytes(&self) -> usize {
        if self.layouts().iter().any(|layout| self.may_split(layout)) { PARTIAL_BYTES as usize } else { 0 }
    }

    fn launch_configs(&self, &Bindings { numbers, .. }: &Bindings<'_>) -> Vec<LaunchConfig> {
        let sizes @ [rows, columns, depth] = self.sizes().map(|axes| axes.count(numbers));
        let batches = self.batches().count(numbers);
        let outputs = batches.saturating_mul(rows).saturating_mul(columns);
        if outputs == 0 {
            return Vec::new();
        }
        let layout @ Layout { name, threads, task, team, min_span, .. } = self.layout(RULES.choose(sizes));
        let tasks = batches.saturating_mul(rows.div_ceil(task[0])).saturating_mul(columns.div_ceil(task[1]));
        let room = PARTIAL_BYTES / self.product.ty.dtype().bytes() as u64 / outputs;
        let wanted = (ENOUGH_WARPS * WARP / team / tasks).min(depth / min_span).min(room).max(1);
        // Each part is a multiple of the warp size and of a tile's depth, which keeps the parts aligned.
        let span = depth.div_ceil(wanted).max(1).next_multiple_of(WARP);
        let split = Split { parts: depth.div_ceil(span).max(1), span, ..Split::NONE };
        let sums = LaunchConfig { entry: name, blocks: [tasks.div_ceil(threads / team), split.parts], threads, split };
        let finish =
            (split.parts > 1 && layout.finishes_separately()).then(|| finishing_config(0, outputs, split.parts));
        [sums].into_iter().chain(finish).collect()
    }
}
