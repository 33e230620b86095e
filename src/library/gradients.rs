//! `grad`: traces a function into a block, and passes the block to `autodiff` for reverse-mode differentiation.

use tl_kernels::DType;

use super::builtins::{Intrinsic, intrinsics};
use super::{Caller, Context, Error, Home, Result, Tensor, Value};
use crate::autodiff::{self, Obstacle, ObstacleKind};
use crate::ir::{self, Block, Op, Primitive, Transfer};
use crate::source::Diagnostic;

pub(super) const INTRINSICS: &[Intrinsic] = intrinsics![grad_depth; calling call, differentiate];

/// How many gradients are being taken around the call.
fn grad_depth(cx: &mut Context, []: &[Value; 0]) -> Result<Value> {
    Ok(Value::Int(cx.grad_depth as i64))
}

fn call(caller: &mut dyn Caller, [function, positional, keywords]: &[Value; 3]) -> Result<Value> {
    let positional = caller.context().expect_list(positional)?.to_vec();
    let Value::Record(keywords) = keywords else { return Err(caller.context().needs("a record", keywords)) };
    caller.call_with(function, positional, keywords.iter().map(|(name, value)| (name.clone(), value.clone())).collect())
}

/// Returns the list of `function(first)` and its gradient with respect to `first`.
fn differentiate(caller: &mut dyn Caller, [function, first, has_aux]: &[Value; 3]) -> Result<Value> {
    let cx = caller.context();
    let inputs = first.leaves().map(|leaf| cx.tracked(leaf)).collect::<Result<Vec<Tensor>>>()?;
    let with_leaves = |leaves: &[Tensor]| first.with_tensors(|_| true, leaves);

    let (result, primal) = trace(caller, 1, |caller| caller.call(function, vec![with_leaves(&inputs)]))?;
    let cx = caller.context();
    let output = cx.scalar_of(&result, matches!(has_aux, Value::Bool(true)))?;
    let found = cx.backward(primal, &inputs, output.as_ref().map(|output| (output.id, None)).as_slice())?;
    if found.iter().all(Option::is_none) {
        cx.warn_of_zero_gradient();
    }
    let gradients = cx.gradients(&inputs, found, output.and_then(|output| output.home));
    Ok(Value::list(vec![result, with_leaves(&gradients)]))
}

/// The vector-Jacobian product of `forward` at `primals`: their gradients, given a cotangent for each of its results.
pub fn vjp(
    caller: &mut dyn Caller,
    primals: &[Value],
    cotangents: &[Tensor],
    forward: impl FnOnce(&mut dyn Caller, &[Tensor]) -> Result<Vec<Tensor>>,
) -> Result<Vec<Tensor>> {
    let inputs = primals.iter().map(|primal| caller.context().tracked(primal)).collect::<Result<Vec<Tensor>>>()?;
    let (outputs, primal) = trace(caller, 1, |caller| {
        let outputs = forward(caller, &inputs)?;
        outputs.iter().zip(cotangents).try_for_each(|(output, it)| caller.context().check_cotangent(output, it))?;
        Ok(outputs)
    })?;
    let cx = caller.context();
    let seed = |(output, cotangent): (&Tensor, &Tensor)| (output.id, Some(cx.moved(cotangent, output.home).id));
    let seeds = Vec::from_iter(outputs.iter().zip(cotangents).map(seed));
    let found = cx.backward(primal, &inputs, &seeds)?;
    Ok(cx.gradients(&inputs, found, None))
}

/// Elaborates `forward` into a block of its own, of which `depth` more gradients may be taken.
pub(super) fn trace<T>(
    caller: &mut dyn Caller,
    depth: usize,
    forward: impl FnOnce(&mut dyn Caller) -> Result<T>,
) -> Result<(T, Block)> {
    let cx = caller.context();
    let site = cx.site;
    cx.builder.open(Block::default());
    cx.grad_depth += depth;
    let result = forward(caller);
    let cx = caller.context();
    cx.grad_depth -= depth;
    let traced = (result?, cx.builder.close());
    cx.site = site;
    Ok(traced)
}

impl Context {
    /// A new value for a leaf of the argument, so that other uses of the same tensor get no gradient.
    pub(super) fn tracked(&mut self, leaf: &Value) -> Result<Tensor> {
        match leaf {
            Value::Tensor(tensor) => {
                let tracked = self.new_tensor(tensor.dtype, tensor.shape.clone(), tensor.home);
                self.push(Op::Transfer(Transfer::Place), vec![tensor.id], vec![tracked.id]);
                Ok(tracked)
            }
            _ if leaf.is_number() => self.annotated(None, |cx| cx.filled(leaf, DType::F64, Vec::new())),
            _ => Err(self
                .error(format!("there is no gradient for {}", self.describe(leaf)))
                .help("the first argument holds only numbers and tensors; pass anything else after it")),
        }
    }

    /// The tensor to differentiate, or `None` for a number, which depends on nothing.
    fn scalar_of(&self, result: &Value, has_aux: bool) -> Result<Option<Tensor>> {
        let value = match result {
            Value::List(pair) if has_aux && pair.len() == 2 => &pair[0],
            _ if has_aux => {
                let returned = self.describe(result);
                return Err(
                    self.error(format!("with `has_aux`, the function must return `value, aux`, not {returned}"))
                );
            }
            _ => result,
        };
        let help = match value {
            Value::Tensor(tensor) if tensor.rank() == 0 && tensor.dtype.is_float() => return Ok(Some(tensor.clone())),
            _ if value.is_number() => return Ok(None),
            Value::Tensor(tensor) if tensor.rank() > 0 => Some("reduce it with `.sum()` or `.mean()`"),
            Value::List(_) if !has_aux => Some("to return more than the value, pass `has_aux=true`"),
            _ => None,
        };
        let title =
            format!("a gradient needs a function that returns a 0-d float tensor, not {}", self.describe(value));
        Err(self.error(title).help_if(help))
    }

    /// Pairs each float tensor in `tree` with its counterpart in `slopes`, which is given its type. `none` leaves a part
    /// out. `name` is what errors call the slopes.
    pub(super) fn paired_slopes(&mut self, tree: &Value, slopes: &Value, name: &str) -> Result<Vec<[Tensor; 2]>> {
        let (tensor, slope) = match (tree, slopes) {
            _ if let Some(pairs) = tree.paired_with(slopes) => {
                let parts = pairs.into_iter().map(|(part, slopes)| self.paired_slopes(part, slopes, name));
                return Ok(parts.collect::<Result<Vec<_>>>()?.concat());
            }
            _ if slopes.is_none() || tree.parts().is_none() && !tree.is_float_tensor() => return Ok(Vec::new()),
            (Value::Tensor(tensor), Value::Tensor(slope)) if slope.rank() == tensor.rank() => (tensor, slope.clone()),
            (Value::Tensor(tensor), _) if slopes.is_number() && tensor.rank() == 0 => {
                (tensor, self.filled(slopes, tensor.dtype, Vec::new())?)
            }
            _ => {
                let (wanted, found) = (self.describe(tree), self.describe(slopes));
                return Err(self.complaint(format!("needs {name} like {wanted}, but got {found}")));
            }
        };
        let message = format!("`{}` needs {name} of shape {{}}, but got {{}}", self.site.operation);
        let mut sizes = tensor.shape.iter().zip(&slope.shape);
        sizes.try_for_each(|(a, b)| self.agree(a, b, &message, &[&tensor.shape, &slope.shape]).map(drop))?;
        let slope = self.with_equal_shape(&slope, tensor.shape.clone())?;
        Ok(vec![[tensor.clone(), self.cast(&slope, tensor.dtype)?]])
    }

    fn check_cotangent(&mut self, output: &Tensor, cotangent: &Tensor) -> Result<()> {
        const MESSAGE: &str = "the backward pass gets a gradient of shape {} for a result of shape {}";
        if (cotangent.dtype, cotangent.rank()) != (output.dtype, output.rank()) || !output.dtype.is_float() {
            let [cotangent, output] = [cotangent, output].map(|tensor| self.describe_tensor(tensor));
            return Err(self.error(format!("{cotangent} cannot be the gradient of {output}")));
        }
        let mut sizes = cotangent.shape.iter().zip(&output.shape);
        sizes.try_for_each(|(a, b)| self.agree(a, b, MESSAGE, &[&cotangent.shape, &output.shape]).map(drop))
    }

    /// Zeros where none was `found`. Those of unplaced inputs go to `home`.
    pub(super) fn gradients(
        &mut self,
        inputs: &[Tensor],
        found: Vec<Option<ir::Value>>,
        home: Option<Home>,
    ) -> Vec<Tensor> {
        let gradient = |(input, found): (&Tensor, Option<ir::Value>)| {
            let gradient = self.new_tensor(input.dtype, input.shape.clone(), input.home.or(home));
            let (op, operand) = found.map_or_else(
                || (Op::Primitive(Primitive::Fill), self.operand(&Value::Int(0))),
                |found| (Op::Transfer(Transfer::Place), found),
            );
            self.push(op, vec![operand], vec![gradient.id]);
            gradient
        };
        inputs.iter().zip(found).map(gradient).collect()
    }

    pub(super) fn backward(
        &mut self,
        primal: Block,
        inputs: &[Tensor],
        outputs: &[(ir::Value, Option<ir::Value>)],
    ) -> Result<Vec<Option<ir::Value>>> {
        let inputs: Vec<ir::Value> = inputs.iter().map(|input| input.id).collect();
        let (values, conversions) = (&self.builder.values, &self.tensors_as_numbers);
        let stop = |&(output, _): &_| autodiff::implicit_stop_gradient(values, &primal, &inputs, output, conversions);
        if let Some(span) = outputs.iter().filter(|_| !conversions.is_empty()).find_map(stop) {
            return Err(Error::new(span, "a gradient cannot pass through a tensor that is used as a number")
                .also(self.site.span, "it is taken here")
                .help("compute with the tensor itself, or say that its gradient stops here with `detach(...)`"));
        }
        self.builder.open(Block::default());
        let found = autodiff::differentiate(&mut self.builder, primal, &inputs, outputs, self.site.span)
            .map_err(|obstacle| self.obstacle(&obstacle))?;
        let mut both_passes = self.builder.close();
        if self.grad_depth == 0 {
            autodiff::finish(&mut both_passes, self.site.span);
        }
        both_passes.instructions.into_iter().for_each(|instruction| self.builder.push(instruction));
        Ok(found)
    }

    fn warn_of_zero_gradient(&mut self) {
        let warning = Diagnostic::warning("this gradient is zero: the function does not depend on its argument")
            .at(self.site.span, "")
            .note("`item`, `detach`, `float(x)` and integer tensors stop a gradient")
            .help("see that the function uses its first parameter, and not an outer variable in its place");
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    fn obstacle(&self, Obstacle { span, kind }: &Obstacle) -> Error {
        let name = |value: &ir::Value| {
            self.builder.values[*value].name.as_ref().map_or("a value".into(), |it| format!("`{it}`"))
        };
        let (title, help) = match kind {
            ObstacleKind::TooLarge => return self.too_many_values(),
            ObstacleKind::Closure => (
                "a variable that the function of a `custom_grad` only closes over".to_owned(),
                "pass it as an argument, and give its gradient in `backward`; or `detach` it",
            ),
            ObstacleKind::Resample => {
                ("`resample`".to_owned(), "resample the data before `grad`, or use `interpolate`")
            }
            ObstacleKind::ChangingSize(value) => (
                format!("a loop in which {} changes size", name(value)),
                "make it at its full size before the loop, and assign to a part on each iteration",
            ),
            ObstacleKind::ChangingString(value) => (
                format!("a loop that changes the text in {}", name(value)),
                "print the text in the loop, or build it outside",
            ),
        };
        Error::new(*span, format!("a gradient cannot pass through {title}"))
            .also(self.site.span, "it is taken here")
            .help(help)
    }
}
