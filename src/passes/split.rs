//! Index-set splitting: elementwise work on the CPU reads concatenations, paddings and rolls in place. It is cut into
//! boxes, in each of which every such operand is one plain view, so no element needs a test.
//!
//! Before:
//! ```text
//! %1 = update %zeros[i0] with %last : f32[100000] @cpu
//! %2 = update %1[i0 + 1] with %rest : f32[100000] @cpu
//! %3 = add %0, %2 : f32[100000] @cpu
//! ```
//! After:
//! ```text
//! %5 = update %4[i0] with (add (view %0[i0]), %last) : f32[100000] @cpu
//! %3 = update %5[i0 + 1] with (add (view %0[i0 + 1]), %rest) : f32[100000] @cpu
//! ```

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use tl_runtime::device::DeviceId;

use super::replacements::Replacements;
use super::survey::Survey;
use super::{Pass, Settings, dce};
use crate::ir::{Coordinate, Elementwise, Emitter, Function, Instruction, Op, Placement, Primitive, Size, Stage};
use crate::ir::{Term, Update, Value, Values, View, Window};

pub const PASS: Pass = Pass { name: "split", run, produces: Stage::Local };

/// Each box is a launch, so on average one must have this many elements.
const MIN_ELEMENTS_PER_BOX: i64 = 2048;
/// Enough for a stencil in three dimensions that reaches two neighbours each way.
const MAX_BOXES: usize = 125;
/// The most operations that are moved for one result, and that all its boxes may have together.
const MAX_OPERATIONS: usize = 256;
const MAX_EMITTED: usize = 8192;

/// A range along each dimension.
type Region = Vec<Range<i64>>;

fn run(function: &mut Function, _: &Settings) {
    let Function { values, body, .. } = function;
    let (survey, mut replacements) = (Survey::new(values, body), Replacements::default());
    let trees = Trees::new(&survey, values);
    for &root in &survey.instructions {
        let Some(boxes) = root.results.first().and_then(|&root| trees.boxes(root)) else { continue };
        let ty = values.tensor(root.results[0]).clone();
        replacements.add(values, root, |builder| {
            let emitter = Emitter::new(builder, root.span, Placement::CPU);
            let write = |whole, region: &Region| {
                let part = trees.read(&emitter, root.results[0], root.results[0], region, &mut HashMap::new());
                Term::update(whole, window_of(region), part)
            };
            boxes.iter().fold(emitter.full(0.0, ty.dtype, &ty.shape), write).value
        });
    }
    if replacements.apply(body) {
        dce::remove(function);
    }
}

/// What an operation does with the positions of its operands.
enum Shape {
    Map,
    Fill,
    /// It shows its operand from these offsets on.
    Slice(Vec<i64>),
    /// It writes its second operand here, over a fill or other such writes.
    Part(Region),
}

struct Node<'a> {
    instruction: &'a Instruction,
    shape: Shape,
    sizes: Vec<i64>,
    /// The elementwise result that all its readers work towards, which may be its own.
    root: Option<Value>,
}

/// The trees of elementwise work, with the concatenations at their leaves.
struct Trees<'a> {
    nodes: HashMap<Value, Node<'a>>,
    /// How many operations each root has, if a concatenation is among them.
    sizes: HashMap<Value, usize>,
}

impl<'a> Trees<'a> {
    fn new(survey: &Survey<'a>, values: &Values) -> Self {
        let mut nodes = HashMap::<Value, Node>::new();
        for &instruction in &survey.instructions {
            let node = Node::of(instruction, values, &nodes);
            nodes.extend(node.map(|node| (instruction.results[0], node)));
        }
        let (mut sizes, mut with_parts) = (HashMap::<Value, usize>::new(), HashSet::new());
        for &result in survey.instructions.iter().rev().filter_map(|it| it.results.first()) {
            let Some(node) = nodes.get(&result) else { continue };
            // Work that a slice or a concatenation reads may be read more than once, and so is not taken in.
            let is_map = |node: &Node| matches!(node.shape, Shape::Map);
            let root_of = |reader: &&Instruction| {
                nodes.get(reader.results.first()?).filter(|reader| is_map(reader) || !is_map(node))?.root
            };
            let mut roots = survey.readers(result).iter().map(root_of);
            let shared = roots.next().flatten().filter(|&root| {
                roots.all(|other| other == Some(root)) && survey.nest(root).innermost == survey.nest(result).innermost
            });
            let root = shared.or(is_map(node).then_some(result));
            with_parts.extend(root.filter(|_| matches!(node.shape, Shape::Part(_))));
            root.into_iter().for_each(|root| *sizes.entry(root).or_default() += 1);
            nodes.entry(result).and_modify(|node| node.root = root);
        }
        sizes.retain(|root, size| with_parts.contains(root) && *size <= MAX_OPERATIONS);
        Self { nodes, sizes }
    }

    fn inner(&self, root: Value, tensor: Value) -> Option<&Node<'a>> {
        self.nodes.get(&tensor).filter(|node| node.root == Some(root))
    }

    /// The boxes that `root` is cut into, if it is worth cutting.
    fn boxes(&self, root: Value) -> Option<Vec<Region>> {
        let (operations, sizes) = (self.sizes.get(&root)?, &self.nodes[&root].sizes);
        let mut cuts = Vec::from_iter(sizes.iter().map(|&size| BTreeSet::from([0, size])));
        let (mut pending, mut seen) = (vec![(root, vec![0; sizes.len()])], HashSet::new());
        // Each tensor comes with where the root's first element is in it.
        while let Some((tensor, origin)) = pending.pop() {
            let Some(node) = self.inner(root, tensor).filter(|_| seen.insert((tensor, origin.clone()))) else {
                continue;
            };
            let (operands, moved) = (&node.instruction.operands, |by: &dyn Fn(usize) -> i64| {
                Vec::from_iter(origin.iter().enumerate().map(|(axis, at)| at + by(axis)))
            });
            match &node.shape {
                _ if seen.len() > MAX_EMITTED => return None,
                Shape::Map | Shape::Fill => pending.extend(operands.iter().map(|&operand| (operand, origin.clone()))),
                Shape::Slice(offsets) => pending.push((operands[0], moved(&|axis| offsets[axis]))),
                Shape::Part(region) => {
                    for (axis, range) in region.iter().enumerate() {
                        cuts[axis]
                            .extend([range.start, range.end].map(|edge| (edge - origin[axis]).clamp(0, sizes[axis])));
                    }
                    pending.extend([(operands[0], origin.clone()), (operands[1], moved(&|axis| -region[axis].start))]);
                }
            }
        }
        let count = cuts.iter().fold(1_usize, |count, cuts| count.saturating_mul(cuts.len() - 1));
        let elements = sizes.iter().fold(1_i64, |count, &size| count.saturating_mul(size));
        let pays =
            count <= MAX_BOXES && count * operations <= MAX_EMITTED && elements / MIN_ELEMENTS_PER_BOX >= count as i64;
        let extend = |boxes: Vec<Region>, cuts: &BTreeSet<i64>| {
            let ranges = || cuts.iter().zip(cuts.iter().skip(1)).map(|(&start, &end)| start..end);
            boxes.iter().flat_map(|outer| ranges().map(|range| [&outer[..], &[range]].concat())).collect()
        };
        pays.then(|| cuts.iter().fold(vec![Region::new()], extend))
    }

    /// Emits a region of `tensor` that no edge of a part crosses.
    fn read<'e, 'b>(
        &self,
        emitter: &'e Emitter<'b>,
        root: Value,
        tensor: Value,
        region: &Region,
        done: &mut HashMap<(Value, Region), Value>,
    ) -> Term<'e, 'b> {
        let sizes = Vec::from_iter(region.iter().map(|range| Size::from(range.end - range.start)));
        let Some(Node { instruction: Instruction { op, operands, span, .. }, shape, .. }) = self.inner(root, tensor)
        else {
            return emitter.term(tensor).view(window_of(region), &sizes);
        };
        if let Some(&known) = done.get(&(tensor, region.clone())) {
            return emitter.term(known);
        }
        let moved = |by: &dyn Fn(usize) -> i64| {
            Region::from_iter(
                region.iter().enumerate().map(|(axis, range)| range.start + by(axis)..range.end + by(axis)),
            )
        };
        let part = match shape {
            Shape::Map | Shape::Fill => {
                let read = |&operand: &Value| match emitter.is_tensor(operand) {
                    true => self.read(emitter, root, operand, region, done).value,
                    false => operand,
                };
                let operands = Vec::from_iter(operands.iter().map(read));
                emitter.tensor_at(*span, op.clone(), &operands, emitter.term(tensor).ty().dtype, &sizes)
            }
            Shape::Slice(offsets) => self.read(emitter, root, operands[0], &moved(&|axis| offsets[axis]), done),
            Shape::Part(written) if written.iter().zip(region).all(|(written, read)| written.contains(&read.start)) => {
                self.read(emitter, root, operands[1], &moved(&|axis| -written[axis].start), done)
            }
            Shape::Part(_) => self.read(emitter, root, operands[0], region, done),
        };
        done.insert((tensor, region.clone()), part.value);
        part
    }
}

impl<'a> Node<'a> {
    fn of(
        instruction @ Instruction { op, operands, results, .. }: &'a Instruction,
        values: &Values,
        known: &HashMap<Value, Self>,
    ) -> Option<Self> {
        let primitive = op.as_primitive().filter(|_| values.device(results[0]) == DeviceId::Cpu)?;
        let sizes = values.tensor(results[0]).shape.iter().map(|size| size.as_constant().filter(|&size| size > 0));
        let sizes = sizes.collect::<Option<_>>()?;
        let is_concatenation = |tensor| known.get(tensor).is_some_and(|node: &Self| !matches!(node.shape, Shape::Map));
        let shape = match primitive {
            Primitive::Map(_) if *op != Op::from(Elementwise::RandomWord) && !primitive.properties().may_fail => {
                Shape::Map
            }
            Primitive::Fill => Shape::Fill,
            Primitive::View(View(window)) if is_concatenation(&operands[0]) => {
                Shape::Slice(window.region(&values.tensor(results[0]).shape)?.iter().map(|range| range.start).collect())
            }
            Primitive::Update(Update(window)) if is_concatenation(&operands[0]) => {
                Shape::Part(window.region(&values.tensor(operands[1]).shape)?)
            }
            _ => return None,
        };
        Some(Self { instruction, shape, sizes, root: None })
    }
}

fn window_of(region: &Region) -> Window {
    Window(
        region.iter().enumerate().map(|(axis, range)| Coordinate::slice(axis, range.start.into(), 1.into())).collect(),
    )
}
