# Quantized weights. See [the language](language.md#quantized-weights).

# The record `{codes, scale}`, with 8 or 4 bits for each weight, and a scale for each 32 along a row.
fn quantize(weight: tensor[rows, columns], bits: int) => @on([weight]) {
    _check_float(weight)
    if _constant(bits, "`bits`") not in [4, 8] { _needs("8 or 4 for `bits`", bits) }
    _require(columns % 32 == 0, "needs rows whose length is a multiple of 32, but got the shape {}", [weight.shape])
    let groups = _reshape(_cast(detach(weight), f32), [rows, columns // 32, 32])
    let scale = if bits == 8 { amax(abs(groups), -1, true) / 127 } else { _peak(groups) / -8 }
    let steps = groups * where(scale == 0, 0, 1 / scale)
    let codes = if bits == 8 { _cast(_rounded_away(steps), i8) } else { _nibbles(steps) }
    {codes: _reshape(codes, [rows, columns // 32 * 4 * bits]), scale: _cast(scale[..., 0], f16)}
}

fn _peak(groups) => gather(groups, -1, argmax(abs(groups), -1, true))

# Adding a half would round some numbers up that are just below one.
fn _rounded_away(x) => clamp(trunc(x) + where(abs(x - trunc(x)) >= 0.5, sign(x), 0), -127, 127)

fn _nibbles(steps) {
    let low, high = [clamp(trunc(half + 8.5), 0, 15) for half in chunk(steps, 2, -1)]
    _cast(low + 16 * high, u8)
}

# The weights of such a record, as f32. A product reads them from the codes, without storing them.
fn dequantize(weight) {
    _check_quantized(weight)
    let codes, scale = weight.codes, weight.scale
    let shape = scale.shape[:-1] + [scale.shape[-1] * (if codes.dtype == i8 { 32 } else { 16 })]
    _require(
        codes.shape == shape,
        "needs codes of shape {} for scales of shape {}, but got {}",
        [shape, scale.shape, codes.shape],
    )
    @on([codes, scale]) { _dequantize(_window(codes, shape, _identity_window(codes)), scale) }
}

fn _check_quantized(weight) {
    let is_record = _kind(weight) == "record" and "codes" in weight and "scale" in weight
    if not (is_record and _is_tensor(weight.codes) and _is_tensor(weight.scale)) {
        _needs(
            "quantized weights, which are a record of the tensors `codes` and `scale`",
            weight,
            "`quantize(w, 8)` makes one",
        )
    }
    if weight.codes.dtype not in [i8, u8] { _needs("codes of i8 for 8 bits, or of u8 for 4", weight.codes) }
    if not _is_float(weight.scale.dtype) { _needs("float scales", weight.scale) }
    if weight.scale.ndim != weight.codes.ndim or weight.scale.ndim == 0 {
        _needs("a row of scales for each row of codes", weight.scale)
    }
}

# Halves are multiplied in f32, and rounded once.
fn _quantized_linear(input, weight, bias) {
    _check_float(input)
    _check_quantized(weight)
    if bias != none and bias.dtype != input.dtype { _needs(f"a bias of dtype {input.dtype}", bias) }
    @on([input, weight.codes, weight.scale, bias]) {
        let wide = _upcast(input)
        _cast(
            linear(wide, _cast(dequantize(weight), wide.dtype), if bias == none { none } else { _upcast(bias) }),
            input.dtype,
        )
    }
}

fn _quantized_embedding(input, weight, padding_idx) {
    _check_quantized(weight)
    dequantize({codes: embedding(input, weight.codes), scale: embedding(input, weight.scale, padding_idx)})
}
