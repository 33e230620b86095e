# Changing a tensor's dtype or device.

# Each target is a dtype, a device, or a tensor with both. A list or record moves whole, and only its floats are cast.
fn to(input, targets: rest, dtype: dtype = none, device: device = none) {
    for target in targets {
        let kind = _kind(target)
        if kind not in ["dtype", "device", "tensor"] {
            _needs("a dtype or a device", target, "write `cuda`, `cpu` or `f16`, without quotes")
        }
        if kind != "dtype" { device = _only(device, if kind == "tensor" { target.device } else { target }) }
        if kind != "device" { dtype = _only(dtype, if kind == "tensor" { target.dtype } else { target }) }
    }
    if dtype == none and device == none { _fail("needs a dtype or a device", none) }
    _check_movable(input)
    @on(device) { if dtype == none { input } else { _converted(input, dtype) } }
}

fn _check_movable(input) {
    if _kind(input) not in ["tensor", "complex", "list", "record"] { _needs("a tensor, a list or a record", input) }
}

fn _only(old, new) => if old == none { new } else { _fail(f"got both {old} and {new}", none) }

# In a list or record, only float tensors change.
fn _converted(input, dtype) {
    if _kind(input) not in ["list", "record"] { return _cast(input, dtype) }
    tree_map(fn(leaf) => if _is_tensor(leaf) and _is_float(leaf.dtype) { _cast(leaf, dtype) } else { leaf }, input)
}

fn _method_cpu(input) => to(input, cpu)

fn _method_cuda(input, device=0) {
    if _kind(device) not in ["device", "int"] or device == cpu { _needs("a GPU or its number", device) }
    to(input, if _kind(device) == "int" { cuda(device) } else { device })
}

fn type_as(input, other: tensor) => _converted(input, other.dtype)
fn _method_float(input) => _converted(input, f32)
fn double(input) => _converted(input, f64)
fn half(input) => _converted(input, f16)
fn bfloat16(input) => _converted(input, bf16)
fn _method_int(input) => _converted(input, i32)
fn long(input) => _converted(input, i64)

# A record of `bits`, `eps`, `max`, `min`, `tiny`, `smallest_normal`, `resolution` and `dtype`.
fn finfo(type: dtype = f32) {
    if not _is_float(type) { _needs("a float dtype", type, "`iinfo` is for integers") }
    let eps, exponents = 0.5 ** (_precision(type) - 1), {f16: 15, bf16: 127, f32: 127, f64: 1023}[str(type)]
    let max, tiny = (2 - eps) * 2.0 ** exponents, 2.0 ** (1 - exponents)
    {
        bits: 8 * _bytes(type),
        eps,
        max,
        min: -max,
        tiny,
        smallest_normal: tiny,
        resolution: 10.0 ** ceil(log10(eps)),
        dtype: type,
    }
}

# A record of `bits`, `max`, `min` and `dtype`.
fn iinfo(type: dtype) {
    if _is_float(type) or type == bool { _needs("an integer dtype", type, "`finfo` is for floats") }
    let bits = 8 * _bytes(type)
    let min = if type == u8 { 0 } else { -1 << (bits - 1) }
    {bits, max: if type == u8 { 255 } else { ~min }, min, dtype: type}
}

fn _bytes(dtype) => {bool: 1, u8: 1, i8: 1, i16: 2, i32: 4, i64: 8, f16: 2, bf16: 2, f32: 4, f64: 8}[str(dtype)]

# The same bytes as another dtype, with the last size in proportion. No gradient passes.
fn _viewed_as(input, dtype) {
    let shape, old, new = input.shape, _bytes(input.dtype), _bytes(dtype)
    if old != new {
        if input.ndim == 0 {
            _fail(f"cannot give a 0-d tensor of {input.dtype} the dtype {dtype} of another size", none)
        }
        _require(
            shape[-1] * old % new == 0, "cannot view a last size of {} in {} as {}", [shape[-1], input.dtype, dtype]
        )
        shape[-1] = shape[-1] * old // new
    }
    _bitcast(detach(input), dtype, shape)
}

fn item(input: tensor) => _item(input)
fn is_floating_point(input: tensor) => _is_float(input.dtype)

# Nothing aliases and no layout can be seen, so this and `contiguous` are never needed.
fn clone(input: tensor) => @on([input]) { input }
fn contiguous(input: tensor) => clone(input)
