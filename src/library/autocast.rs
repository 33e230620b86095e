//! `autocast`: converts the operands of the operations that the user calls.

use tl_kernels::DType;

use super::builtins::{Intrinsic, intrinsics};
use super::{Caller, Context, Result, Value};

pub(super) const INTRINSICS: &[Intrinsic] = intrinsics![; calling autocasting];

/// These round their operands to the dtype.
const LOWERED: &str = "@ matmul mm bmm dot linear einsum tensordot attention scaled_dot_product_attention \
    conv1d conv2d conv3d conv_transpose1d conv_transpose2d";
/// These take halves to f32.
const RAISED: &str = "softmax log_softmax logsumexp sum nansum cumsum norm normalize layer_norm rms_norm group_norm \
    batch_norm batch_norm_step instance_norm cosine_similarity mse_loss l1_loss smooth_l1_loss huber_loss kl_div \
    nll_loss cross_entropy binary_cross_entropy binary_cross_entropy_with_logits";

impl Context {
    /// Converts the arguments of an operation as the `autocast` in force asks, if there is one.
    pub fn autocast<'a>(&mut self, operation: &str, arguments: impl IntoIterator<Item = &'a mut Value>) -> Result<()> {
        let is_among = |names: &str| names.split(' ').any(|name| name == operation);
        let dtype = match self.autocast {
            Some(dtype) if is_among(LOWERED) => dtype,
            Some(_) if is_among(RAISED) => DType::F32,
            _ => return Ok(()),
        };
        arguments.into_iter().try_for_each(|argument| self.converted(argument, dtype).map(|new| *argument = new))
    }

    fn converted(&mut self, value: &Value, dtype: DType) -> Result<Value> {
        match value {
            Value::Tensor(tensor) if tensor.dtype.computed_as().dtype() == DType::F32 => {
                self.cast(tensor, dtype).map(Value::Tensor)
            }
            Value::List(items) => {
                items.iter().map(|it| self.converted(it, dtype)).collect::<Result<_>>().map(Value::list)
            }
            other => Ok(other.clone()),
        }
    }
}

/// Gives `function()` with `autocast` in force.
fn autocasting(caller: &mut dyn Caller, [function, dtype]: &[Value; 2]) -> Result<Value> {
    let dtype = caller.context().expect_dtype(dtype, "`dtype`")?;
    let outer = caller.context().autocast.replace(dtype);
    let result = caller.call(function, Vec::new());
    caller.context().autocast = outer;
    result
}
