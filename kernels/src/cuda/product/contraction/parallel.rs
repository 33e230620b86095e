//! Several products of a matrix and a few vectors in one launch (horizontal fusion), as for a decoder's queries, keys and
//! values. A run in which any of them needs another strategy launches each by itself.

use super::ContractionForm;
use super::layout::{Layout, THREADS};
use crate::cuda::arguments::Arguments;
use crate::cuda::code::{Code, emit};
use crate::cuda::product::templates;
use crate::cuda::strategy::{Entry, Generator, LaunchConfig, Split};
use crate::cuda::{Bindings, Launch, Route, Target, may_fit_32_bits};
use crate::{Form, Kernel, Member, Scalar, ScalarType};

const ENTRY: &str = "products_side_by_side";
/// A member that is split has at most this many tasks, each with a counter.
const COUNTERS: usize = 256;

pub struct ParallelForm<'a> {
    kernel: &'a Kernel,
    members: Vec<(Member<'a>, ContractionForm<'a>, Layout)>,
}

/// The layout in which a kernel can share a launch, if it has one.
fn shared_layout(kernel: &Kernel, target: Target) -> Option<(ContractionForm<'_>, Layout)> {
    let Form::Contraction(product) = &kernel.form else { return None };
    let form = ContractionForm::new(kernel, product, target);
    let layout =
        form.layouts().into_iter().find(|layout| layout.route() == Route::MatrixVector && layout.has_packs())?;
    (product.ty == ScalarType::F32 && kernel.checks.is_empty()).then_some((form, layout))
}

impl<'a> ParallelForm<'a> {
    pub const MAX_MEMBERS: usize = 4;

    /// Whether the kernel may be a member. Its arguments must leave room for those of the others.
    pub fn admits(kernel: &Kernel) -> bool {
        let words = kernel.inputs.len() + kernel.outputs.len() + kernel.numbers.len();
        words <= 100 && shared_layout(kernel, Target::MODERN).is_some() && may_fit_32_bits(kernel)
    }

    pub fn new(kernel: &'a Kernel, target: Target) -> Self {
        let with_layout =
            |member: Member<'a>| shared_layout(member.kernel, target).map(|(form, layout)| (member, form, layout));
        let members: Option<Vec<_>> = kernel.members().map(with_layout).collect();
        Self { kernel, members: members.filter(|members| members.len() <= Self::MAX_MEMBERS).unwrap_or_default() }
    }

    /// The one launch for a run, if each member has the layout that it was generated with.
    pub fn launch(&self, bindings: &Bindings<'_>) -> Option<Launch> {
        let (mut splits, mut blocks, mut partials) = (Vec::new(), 0, bindings.scratch);
        for (member, form, layout) in &self.members {
            let own = bindings.of_member(member);
            let sizes = form.sizes(own.numbers);
            if sizes.contains(&0)
                || form.layout_for(sizes, &own).name() != layout.name()
                || !form.fits_32_bits(own.numbers)
            {
                return None;
            }
            let LaunchConfig { blocks: [own_blocks, _], split: Split { parts, span, .. }, .. } = layout.config(sizes);
            splits.extend([partials, parts, span, blocks]);
            (blocks, partials) = (blocks + own_blocks, partials + partial_bytes(form, layout));
        }
        (blocks > 0).then(|| {
            Arguments::of(self.kernel).bind_with(bindings, LaunchConfig::whole(ENTRY, blocks, THREADS), &splits)
        })
    }
}

fn partial_bytes(form: &ContractionForm<'_>, layout: &Layout) -> u64 {
    if form.may_split(layout) { layout.partial_bytes(form.constant_sizes()) } else { 0 }
}

impl Generator for ParallelForm<'_> {
    /// A larger run launches each member by itself.
    fn fits_32_bits(&self, _: &[Scalar]) -> bool {
        true
    }

    fn templates(&self) -> String {
        let splits = format!("struct Splits {{ Split of[{}]; }};\n", self.members.len().max(1));
        let decoder = self.members.iter().find_map(|(_, form, _)| form.decoder());
        let own = [include_str!("contraction.cuh"), include_str!("gemv.cuh"), &splits];
        templates(ScalarType::F32, decoder.into_iter().chain(own))
    }

    fn write_members(&self, code: &mut Code) {
        for (position, (member, form, _)) in self.members.iter().enumerate() {
            code.braces(&format!("struct Member{position}"), ";", |code| {
                Arguments::of(member.kernel).write_fields(code);
                form.write_members(code);
            });
        }
        code.method("void run(const Splits& splits)", |code| {
            for (position, (member, _, layout)) in self.members.iter().enumerate().rev() {
                let fields = Arguments::of(member.kernel).taken_from(member);
                let arguments = format!("Member{position}{{{fields}}}, splits.of[{position}], {}", position * COUNTERS);
                emit!(code, "if (blockIdx.x >= splits.of[{position}].stage) return {};", layout.entry(&arguments).call);
            }
        });
    }

    fn entries(&self) -> Vec<Entry> {
        let shared_bytes = self.members.iter().map(|(.., layout)| layout.entry("").shared_bytes).max();
        let entry = Entry::new(ENTRY, THREADS, "kernel.run(splits)".into());
        Vec::from_iter(shared_bytes.map(|shared_bytes| Entry {
            last_parameter: "Splits splits",
            shared_bytes,
            needs_registers: true,
            ..entry
        }))
    }

    fn partial_bytes(&self) -> usize {
        self.members.iter().map(|(_, form, layout)| partial_bytes(form, layout)).sum::<u64>() as usize
    }

    /// Its launch has a `Split` for each member, and comes from [`Self::launch`].
    fn launch_configs(&self, _: &Bindings<'_>) -> Vec<LaunchConfig> {
        Vec::new()
    }
}
