//! Generates row kernels. A *team* of threads takes each row: one thread, some lanes of a warp, or a block. A few very
//! long rows are each split among many teams.

mod passes;
mod visit;

use super::Bindings;
use super::coarsening::Coarsening;
use super::code::Code;
use super::indexing::{Group, accesses, body_fits_32_bits};
use super::packs::Packs;
use super::strategy::{ANY, Entry, Generator, LaunchConfig, Rules, Split, WARP};
use crate::{Kernel, Scalar, Varies};
use passes::Passes;
use visit::Visit;

/// The threads in a block that several teams share, and in each of the blocks that share a split row.
const THREADS: u64 = 256;
/// The most threads in a block that has a row to itself.
const MAX_THREADS: u64 = 512;
/// How many points each thread of such a block takes, until the block reaches its largest size.
const POINTS: u64 = 8;
const MAX_LENGTH_FOR_WARP: u64 = WARP * POINTS;
const MAX_LENGTH_FOR_BLOCK: u64 = MAX_THREADS * POINTS;
/// How many threads split rows are spread over: about 1,000 for each multiprocessor of a large GPU.
const ENOUGH_THREADS: u64 = 128 << 10;
/// If a row would have more partial results than this, a block merges them instead of one thread.
const MAX_MERGED: u64 = 128;
/// Room for any reducer's state.
const SLOT_BYTES: usize = 16;

/// The team that takes a row.
#[derive(Clone, Copy, PartialEq)]
enum Strategy {
    Thread,
    /// A warp, or a part of one if constants show that the rows are short.
    Warp,
    Block,
    FullBlock,
    ManyThreads,
    ManyBlocks,
}

/// The strategies, by rows and length, for when the points of a row are neighbours in memory.
const ALONG: Rules<Strategy, 2> = Rules(&[
    (Strategy::Thread, [ANY, POINTS]),
    (Strategy::Warp, [ANY, MAX_LENGTH_FOR_WARP]),
    (Strategy::Block, [ANY, MAX_LENGTH_FOR_BLOCK]),
    (Strategy::FullBlock, [ANY, 16_384]),
    (Strategy::ManyBlocks, [128, ANY]),
    (Strategy::FullBlock, [ANY, ANY]),
]);

/// The strategies, by rows and length, for when the rows are neighbours in memory, as in a sum down the columns of a
/// matrix.
const ACROSS: Rules<Strategy, 2> = Rules(&[
    (Strategy::Thread, [ANY, 128]),
    (Strategy::FullBlock, [16, 16_384]),
    (Strategy::ManyThreads, [ENOUGH_THREADS / 2, ANY]),
    (Strategy::Thread, [ANY, ANY]),
]);

impl Strategy {
    /// For a strategy that splits rows, the most teams that it uses in all.
    fn split_teams(self) -> Option<u64> {
        match self {
            Self::Thread | Self::Warp | Self::Block | Self::FullBlock => None,
            Self::ManyThreads => Some(ENOUGH_THREADS),
            Self::ManyBlocks => Some(1_024),
        }
    }
}

/// One entry point.
#[derive(Clone, Copy)]
struct Variant<'a> {
    strategy: Strategy,
    packs: Packs<'a>,
}

impl Variant<'_> {
    fn name(&self) -> &'static str {
        let [single, packed] = match self.strategy {
            Strategy::Thread => ["rows_by_thread", "rows_by_thread_in_packs"],
            Strategy::Warp => ["rows_by_warp", "rows_by_warp_in_packs"],
            Strategy::Block => ["rows_by_block", "rows_by_block_in_packs"],
            Strategy::FullBlock => ["rows_by_full_block", "rows_by_full_block_in_packs"],
            Strategy::ManyThreads => ["rows_by_many_threads", "rows_by_many_threads_in_packs"],
            Strategy::ManyBlocks => ["rows_by_many_blocks", "rows_by_many_blocks_in_packs"],
        };
        if self.packs.points == 1 { single } else { packed }
    }
}

pub struct RowsForm<'a> {
    kernel: &'a Kernel,
    outer: usize,
    rows: Group,
    row: Group,
    packs: Option<Packs<'a>>,
}

impl<'a> RowsForm<'a> {
    pub fn new(kernel: &'a Kernel, outer: usize) -> Self {
        let (rows, row) = (Group::new(0, &kernel.axes[..outer]), Group::new(outer, &kernel.axes[outer..]));
        let packs = row
            .0
            .last()
            .and_then(|&(axis, extent)| Packs::along(kernel, axis).filter(|packs| packs.may_divide(extent)));
        Self { kernel, outer, rows, row, packs }
    }

    fn rules(&self) -> Rules<Strategy, 2> {
        let dense_in = |axes: &Group| {
            let per_point = accesses(self.kernel).filter(|at| at.varies(self.outer) == Varies::PerPoint);
            per_point.filter(|at| axes.spacing(at) == Some(1)).count()
        };
        if dense_in(&self.rows) > dense_in(&self.row) { ACROSS } else { ALONG }
    }

    fn variants(&self) -> impl Iterator<Item = Variant<'a>> {
        let sizes = [self.rows.constant(), self.row.constant()];
        let strategies = self.rules().reachable(sizes);
        let packs = || self.packs.into_iter().chain([Packs::single(self.kernel)]);
        let finalizer = strategies.iter().find_map(|strategy| self.finalizer(*strategy, sizes));
        let variants = move |strategy| packs().map(move |packs| Variant { strategy, packs });
        strategies.into_iter().flat_map(variants).chain(finalizer)
    }

    /// The variant that makes the final pass instead of `strategy`, if another one should. A size of `None` stands for
    /// any. When a whole block merges the partial results, a row with one sweep can have as many parts as it takes to
    /// fill a GPU.
    fn finalizer(&self, strategy: Strategy, [rows, length]: [Option<u64>; 2]) -> Option<Variant<'a>> {
        let has_many_parts = strategy == Strategy::ManyThreads
            && rows.is_none_or(|rows| rows < ENOUGH_THREADS / MAX_MERGED)
            && length.is_none_or(|length| length.isqrt() > MAX_MERGED);
        (has_many_parts && self.passes().are_one_sweep())
            .then(|| Variant { strategy: Strategy::ManyBlocks, packs: Packs::single(self.kernel) })
    }

    fn passes(&self) -> Passes<'a> {
        Passes::new(self.kernel, self.outer)
    }

    /// The longest row that a variant takes, if that is bounded.
    fn longest(&self, variant: &Variant<'_>) -> Option<u64> {
        self.row.constant().or(match variant.strategy {
            Strategy::Warp => Some(MAX_LENGTH_FOR_WARP),
            Strategy::Block => Some(MAX_LENGTH_FOR_BLOCK),
            _ => None,
        })
    }

    /// The number of threads in a team, for rows of this length. `None` stands for the longest row that the variant
    /// takes.
    fn width(&self, variant: &Variant<'_>, length: Option<u64>) -> u64 {
        let longest = self.longest(variant).unwrap_or_default();
        match variant.strategy {
            Strategy::Thread | Strategy::ManyThreads => 1,
            Strategy::Warp => longest.div_ceil(2 * variant.packs.points).next_power_of_two().clamp(2, WARP),
            Strategy::Block => length.unwrap_or(longest).div_ceil(POINTS).next_multiple_of(WARP),
            Strategy::FullBlock => MAX_THREADS,
            Strategy::ManyBlocks => THREADS,
        }
    }

    fn visit(&self, variant: &Variant<'a>) -> Visit<'a> {
        let longest = self.longest(variant).filter(|_| variant.strategy.split_teams().is_none());
        let iterations = longest.map(|length| length.div_ceil(self.width(variant, None) * variant.packs.points));
        Visit::new(self.kernel, self.outer, variant.packs, iterations)
    }

    /// A launch of this many teams, for rows of this length.
    fn config(&self, variant: &Variant<'_>, teams: u64, length: u64, split: Split) -> LaunchConfig {
        let width = self.width(variant, Some(length));
        let threads = threads_for(width);
        LaunchConfig { split, ..LaunchConfig::whole(variant.name(), teams.div_ceil(threads / width), threads) }
    }

    /// The launches for split rows, one for each pass. Together the rows get at most `teams` teams.
    fn split_configs(&self, variant: &Variant<'a>, sizes @ [rows, length]: [u64; 2], teams: u64) -> Vec<LaunchConfig> {
        let (passes, finalizer) = (self.passes(), self.finalizer(variant.strategy, sizes.map(Some)));
        // Every team reads all the partial results of its row, so their number is limited to the square root of the
        // row's length.
        let max_parts = if finalizer.is_some() { ANY } else { length.isqrt() };
        let parts = (teams / rows.max(1)).min(max_parts).min(length / (POINTS * self.width(variant, None)));
        let launch = |pass: usize| {
            let (variant, span) =
                if pass == passes.final_pass() { (finalizer.as_ref().unwrap_or(variant), 1) } else { (variant, parts) };
            self.config(variant, rows * span, length, Split { parts, span, stage: pass as u64 })
        };
        passes.needed().map(launch).collect()
    }
}

/// The number of threads in a block whose teams have this width.
fn threads_for(width: u64) -> u64 {
    if width > WARP { width } else { THREADS }
}

impl Generator for RowsForm<'_> {
    fn fits_32_bits(&self, numbers: &[Scalar]) -> bool {
        body_fits_32_bits(self.kernel, numbers)
    }

    fn templates(&self) -> String {
        [include_str!("../extended.cuh"), include_str!("rows.cuh")].join("\n")
    }

    fn write_members(&self, code: &mut Code) {
        code.getter("Index rows()", &self.rows.count_text());
        code.getter("Index length()", &self.row.count_text());
        for variant in self.variants() {
            code.line("");
            let head = format!(
                "template <class Team> INLINE void {}(const Team& team, Index grid_stride) const",
                variant.name()
            );
            code.block(&head, |code| {
                code.line("if (team.is_idle) return;");
                self.visit(&variant).write(code);
            });
        }
    }

    fn entries(&self) -> Vec<Entry> {
        let entry = |variant: Variant<'_>| {
            let (name, width) = (variant.name(), self.width(&variant, None));
            let team = match variant.strategy.split_teams() {
                None => format!("whole_row<{THREADS}, {width}>(split)"),
                Some(_) => format!("part_of_row<{THREADS}, {width}, {SLOT_BYTES}>(kernel.rows(), split)"),
            };
            let call = format!("kernel.{name}({team}, split.parts)");
            Entry { needs_registers: true, ..Entry::new(name, threads_for(width), call) }
        };
        self.variants().map(entry).collect()
    }

    fn partial_bytes(&self) -> usize {
        let teams = self.variants().filter_map(|variant| variant.strategy.split_teams()).max().unwrap_or(0);
        teams as usize * self.passes().all_reductions().count() * SLOT_BYTES
    }

    fn launch_configs(&self, bindings: &Bindings<'_>) -> Vec<LaunchConfig> {
        let numbers = bindings.numbers;
        let sizes @ [rows, length] = [&self.rows, &self.row].map(|axes| axes.count(numbers));
        let packs = self.packs.filter(|packs| packs.divide(self.row.innermost(numbers)) && packs.are_aligned(bindings));
        let variant =
            Variant { strategy: self.rules().choose(sizes), packs: packs.unwrap_or(Packs::single(self.kernel)) };
        if let Some(teams) = variant.strategy.split_teams() {
            return self.split_configs(&variant, sizes, teams);
        }
        let threads = rows.saturating_mul(self.width(&variant, Some(length)));
        let split = Coarsening::split(numbers, rows, threads, || self.visit(&variant).coarsening);
        vec![self.config(&variant, split.span, length, split)]
    }
}
