# tiny: 1e-30
let x = tensor([-100.0, -1.5, -0.5, 0.0, 1e-6, 0.5, 2.5, 30.0, inf, -inf, nan])
for f in [abs, neg, reciprocal, square, sqrt, rsqrt, exp, expm1, log, log1p, log2, log10, sin, cos, tan, tanh,
          atan, erf, floor, ceil, round, trunc, sigmoid, relu, leaky_relu, elu, softplus, isnan, isinf, isfinite, sign] {
    print(f(x[1:]))
}
let finite, ints = x[1:8], tensor([-3, 0, 2], dtype=i16)
print(gelu(finite), gelu(finite, approximate="tanh"), silu(finite), atan2(finite, finite[::-1]),
      round(finite * 1.234, decimals=1))
print(clamp(x, -1, 1), clamp(x, min=0), maximum(x, zeros(1)), minimum(x, zeros(1)), pow(x, 2), 2 ** finite)
print(nan_to_num(x), nan_to_num(x.half(), 1.0, posinf=2.0), isclose(x, x + 1e-9), isclose(x, x, equal_nan=true))
print(where(x > 0, x, 0.0), where(ints > 0, 1, 2), x.masked_fill(x < 0, -inf), ints.masked_fill(ints > 0, 7.9))
for f in [abs, sign, square, floor, relu, sqrt, sigmoid, isfinite, isinf, nan_to_num, reciprocal] {
    print(f(ints), f(ints).dtype)
}
print(clamp(ints, 0.5).dtype, gelu(finite.half()).dtype, square(ints > 0), sign(ints > 0),
      isclose(ints, ints * 2, atol=2))
