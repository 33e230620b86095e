//! The arguments of an entry point: their declarations in C++, and their values on the host.
//!
//! Buffers and numbers are passed as parameters. When there are too many for that, small launches first copy them to
//! scratch memory. That keeps them in stream order, and the host does not have to keep any memory alive.

use std::ops::Range;

use super::body::{element_type, value_type};
use super::code::{Code, emit};
use super::indexing::index_numbers;
use super::strategy::{Entry, LaunchConfig};
use super::{Launch, TooLarge};
use crate::{Fault, Kernel, Member, Scalar};

/// This many words, plus the last parameter, fit in the 4,096 bytes of parameters that every driver accepts.
const MAX_WORDS: usize = 500;
const STAGING_ENTRY: &str = "stage_arguments";
pub const MAX_BLOCKS: u64 = (1 << 31) - 1;

/// The device addresses and the numbers of one run.
#[derive(Clone, Copy)]
pub struct Bindings<'a> {
    pub inputs: &'a [u64],
    pub outputs: &'a [u64],
    pub numbers: &'a [Scalar],
    /// The address of a [`FaultRecord`].
    pub fault: u64,
    /// It is added to the position of a check that fails.
    pub first_check: usize,
    /// The address of at least [`super::Source::scratch_bytes`] bytes, aligned to 16, which nothing else uses during
    /// the run.
    pub scratch: u64,
}

impl Bindings<'_> {
    #[must_use]
    pub fn of_member(self, member: &Member<'_>) -> Self {
        let (inputs, outputs, numbers) = member.share(self.inputs, self.outputs, self.numbers);
        Self { inputs, outputs, numbers, ..self }
    }
}

/// Where the first failed check is written: `struct Fault` in the C++.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct FaultRecord {
    /// Not 0 once a thread has begun to fill the record.
    pub claimed: u32,
    check: i64,
    details: [i64; 2],
}

impl From<FaultRecord> for Fault {
    fn from(record: FaultRecord) -> Self {
        Self { check: record.check as usize, details: record.details }
    }
}

pub struct Arguments<'a> {
    kernel: &'a Kernel,
    words: usize,
}

struct Field {
    ty: String,
    name: String,
    /// Nothing writes to what it points at, so loads may be reordered and go through the read-only cache.
    read_only: bool,
}

impl<'a> Arguments<'a> {
    pub fn of(kernel: &'a Kernel) -> Self {
        let for_checks = if kernel.checks.is_empty() { 0 } else { 2 };
        Self { kernel, words: kernel.inputs.len() + kernel.outputs.len() + kernel.numbers.len() + for_checks }
    }

    pub fn are_staged(&self) -> bool {
        self.words > MAX_WORDS
    }

    /// The scratch memory that staged arguments take, before any partial sums.
    pub fn staged_bytes(&self) -> usize {
        if self.are_staged() { self.words.next_multiple_of(MAX_WORDS) * size_of::<u64>() } else { 0 }
    }

    fn fields(&self) -> Vec<Field> {
        let Kernel { inputs, outputs, numbers, .. } = self.kernel;
        let field = |ty: &str, name: &str| Field { ty: ty.into(), name: name.into(), read_only: false };
        let mut fields = Vec::new();
        for (input, dtype) in inputs.iter().enumerate() {
            let read_only = !(0..outputs.len()).any(|output| self.kernel.may_overwrite(input, output));
            fields.push(Field {
                ty: format!("const {}*", element_type(*dtype)),
                name: format!("in{input}"),
                read_only,
            });
        }
        for (output, dtype) in outputs.iter().enumerate() {
            fields.push(field(&format!("{}*", element_type(*dtype)), &format!("out{output}")));
        }
        let mut types: Vec<_> = numbers.iter().map(|ty| value_type(*ty)).collect();
        index_numbers(self.kernel).for_each(|number| types[number] = "Index");
        fields.extend(types.iter().enumerate().map(|(number, ty)| field(ty, &format!("n{number}"))));
        fields.extend([field("Fault*", "fault"), field("i64", "first_check")]);
        fields.truncate(self.words);
        fields
    }

    pub fn write_fields(&self, code: &mut Code) {
        let alignment = if self.are_staged() { "alignas(8) " } else { "" };
        self.fields().iter().for_each(|Field { ty, name, .. }| emit!(code, "{alignment}{ty} {name};"));
        code.line("");
    }

    /// Its fields in terms of those of the kernel that it is a member of.
    pub fn taken_from(&self, Member { inputs, outputs, numbers, .. }: &Member<'_>) -> String {
        let named =
            |prefix, positions: &Range<usize>| Vec::from_iter(positions.clone().map(|at| format!("{prefix}{at}")));
        let names = [named("in", inputs), named("out", outputs), named("n", numbers)].concat();
        Vec::from_iter(self.fields().iter().zip(names).map(|(field, name)| format!("({}){name}", field.ty))).join(", ")
    }

    pub fn write_entry(&self, code: &mut Code, entry: &Entry) {
        let (parameters, kernel) = if self.are_staged() {
            ("const Kernel* __restrict__ staged, ".into(), "const Kernel& kernel = *staged;".into())
        } else {
            let fields = self.fields();
            let restrict = |field: &Field| if field.read_only { " __restrict__" } else { "" };
            let parameters: String = fields.iter().map(|f| format!("{}{} {}, ", f.ty, restrict(f), f.name)).collect();
            let names: Vec<_> = fields.into_iter().map(|field| field.name).collect();
            (parameters, format!("const Kernel kernel = {{{}}};", names.join(", ")))
        };
        // Unless it is told that one block per multiprocessor is enough, the assembler may spill registers to fit more.
        let fewest_blocks = if entry.needs_registers { ", 1" } else { "" };
        emit!(code, "\nextern \"C\" __global__ void __launch_bounds__({}{fewest_blocks})", entry.threads);
        code.block(&format!("{}({parameters}{})", entry.name, entry.last_parameter), |code| {
            code.line(&kernel);
            emit!(code, "{};", entry.call);
        });
    }

    /// Writes the entry point that stages arguments, if the kernel needs one, and returns its name.
    pub fn write_staging_entry(&self, code: &mut Code) -> Option<&'static str> {
        self.are_staged().then(|| {
            emit!(code, "\nstruct Words {{ u64 at[{MAX_WORDS}]; }};\n");
            let head = format!("extern \"C\" __global__ void {STAGING_ENTRY}(u64* staged, const Words words)");
            code.block(&head, |code| code.line("staged[threadIdx.x] = words.at[threadIdx.x];"));
            STAGING_ENTRY
        })
    }

    fn words(&self, bindings: &Bindings<'_>) -> Vec<u64> {
        let mut words = [bindings.inputs, bindings.outputs].concat();
        words.extend(bindings.numbers.iter().map(|number| number.bits()));
        words.extend([bindings.fault, bindings.first_check as u64]);
        words.truncate(self.words);
        words
    }

    pub fn bind(&self, bindings: &Bindings<'_>, configs: &[LaunchConfig]) -> Result<Vec<Launch>, TooLarge> {
        let (mut words, mut launches) = (self.words(bindings), Vec::new());
        if self.are_staged() {
            launches = staging_launches(&words, bindings.scratch);
            words = vec![bindings.scratch];
        }
        let partials = bindings.scratch + self.staged_bytes() as u64;
        for &LaunchConfig { entry, blocks, threads, split } in configs.iter().filter(|config| config.blocks[0] > 0) {
            if blocks[0] > MAX_BLOCKS {
                return Err(TooLarge);
            }
            let arguments = [&words[..], &[partials, split.parts, split.span, split.stage]].concat();
            launches.push(Launch { entry, grid: blocks.map(|count| count as u32), threads: threads as u32, arguments });
        }
        Ok(launches)
    }

    /// A launch of an entry point whose last parameter is these words. The arguments must not be staged.
    pub fn bind_with(&self, bindings: &Bindings<'_>, config: LaunchConfig, last_parameter: &[u64]) -> Launch {
        let arguments = [&self.words(bindings), last_parameter].concat();
        Launch {
            entry: config.entry,
            grid: config.blocks.map(|count| count as u32),
            threads: config.threads as u32,
            arguments,
        }
    }
}

fn staging_launches(words: &[u64], scratch: u64) -> Vec<Launch> {
    let places = (scratch..).step_by(MAX_WORDS * size_of::<u64>());
    let launch = |(chunk, place): (&[u64], u64)| {
        let mut arguments = [&[place], chunk].concat();
        arguments.resize(1 + MAX_WORDS, 0);
        Launch { entry: STAGING_ENTRY, grid: [1, 1], threads: chunk.len() as u32, arguments }
    };
    words.chunks(MAX_WORDS).zip(places).map(launch).collect()
}
