# Complex numbers. [The language](language.md#complex-numbers) lists the other functions that take them.

fn complex(real: tensor, imag: tensor) => @on([real, imag]) {
    _check_wide_float(real)
    _check_one_dtype(real, imag)
    _pair(_expand(real, (real != imag).shape), imag)
}

fn polar(abs: tensor, angle: tensor) => @on([abs, angle]) {
    _check_one_dtype(abs, angle)
    complex(abs * cos(angle), abs * sin(angle))
}

fn view_as_complex(input: tensor[..., 2]) => complex(input[..., 0], input[..., 1])

fn view_as_real(input) {
    if not _is_complex(input) { _needs("a complex tensor", input) }
    stack([input.real, input.imag], -1)
}

fn conj(input) => if _is_complex(input) { _pair(clone(input.real), -input.imag) } else { clone(input) }

fn angle(input) {
    if not _is_complex(input) { return _on_reals(input, fn(x) => where(x < 0, pi, where(x == x, 0, detach(x)))) }
    atan2(input.imag, input.real)
}

fn _is_complex(value) => _kind(value) == "complex"

# A tensor or a number as its two parts.
fn _parts(z) => if _is_complex(z) { [z.real, z.imag] } else { [z, if _is_tensor(z) { zeros_like(z) } else { 0 }] }

fn _part_dtype(dtype) => if dtype == c64 { f32 } else if dtype == c128 { f64 } else { _needs("`c64` or `c128`", dtype) }

# The gradient at zero is zero.
fn _complex_abs(input) {
    if not _is_complex(input) { return _unary("abs", input) }
    let backward = fn(args, length, g) => [g * (part / where(length == 0, 1, length)) for part in args]
    _with_backward(_hypotenuse, backward, _parts(input))
}

fn _complex_exp(input) {
    if not _is_complex(input) { return _unary("exp", input) }
    let length = exp(input.real)
    _pair(length * cos(input.imag), where(input.imag == 0, where(isinf(length), 0, length), length) * sin(input.imag))
}

fn _complex_matmul(input, other) => input @ other

# It also stands for `z.where(condition, other)`.
fn _complex_where(condition, input, other) {
    if _is_complex(condition) { condition, input = input, condition }
    let (a, b), (c, d) = _parts(input), _parts(other)
    _pair(_upcast(where(condition, a, c)), where(condition, b, d))
}

fn _complex_cat(tensors: list, dim: int = 0) => _joined_parts(cat, tensors, dim)
fn _complex_stack(tensors: list, dim: int = 0) => _joined_parts(stack, tensors, dim)

fn _joined_parts(join, tensors, dim) {
    for item in tensors {
        if not (_is_tensor(item) or _is_complex(item)) { _needs("tensors", item) }
    }
    let real, imag = [join([_parts(item)[part] for item in tensors], dim) for part in [0, 1]]
    _pair(real, imag)
}

fn _complex_view(input, size: sizes) {
    if len(size) == 1 and _kind(size[0]) in ["dtype", "complex dtype"] {
        _fail("cannot give or take the bits of a complex tensor", "write `view_as_real` or `view_as_complex`")
    }
    reshape(input, size)
}

fn _complex_zeros(size: sizes, dtype=none, device: device = none) {
    _pair(zeros(size, dtype=_part_dtype(dtype), device=device), zeros([]))
}

fn _complex_zeros_like(input, *, dtype=none, device: device = none) {
    to(zeros_like(input.real, none, device), _or(dtype, input.dtype))
}

# A real dtype would drop the imaginary part, which `.real` says plainly.
fn _complex_to(input, targets: rest, dtype=none, device: device = none) {
    for target in targets {
        if _kind(target) not in ["dtype", "complex dtype"] {
            device = _only(device, if _kind(target) == "device" { target } else { target.device })
        }
        if _kind(target) != "device" {
            dtype = _only(dtype, if _is_tensor(target) or _is_complex(target) { target.dtype } else { target })
        }
    }
    _check_movable(input)
    let moved = @on(device) { input }
    if dtype == none { return moved }
    if _kind(dtype) == "dtype" {
        _needs("`c64` or `c128` for a complex tensor", dtype, "take `.real` or `.abs()` first")
    }
    if not (_is_tensor(input) or _is_complex(input)) { _needs("a tensor for a complex dtype", input) }
    let real, imag = _parts(moved)
    _pair(_cast(real, _part_dtype(dtype)), imag)
}
