// A kernel for each instruction on halves. Element i of `out` comes from element i of `a`, `b` and `c`.

#define KERNEL(name, type, kind, text) \
    extern "C" __global__ void name(type* out, const type* a, const type* b, const type* c) { \
        int i = blockIdx.x * blockDim.x + threadIdx.x; \
        asm(text : "=" kind(out[i]) : kind(a[i]), kind(b[i]), kind(c[i])); \
    }
#define BOTH_WIDTHS(name, type, opcode, operands) \
    KERNEL(name##_##type, unsigned short, "h", opcode "." #type " %0, " operands ";") \
    KERNEL(name##_##type##x2, unsigned, "r", opcode "." #type "x2 %0, " operands ";")
#define BOTH_TYPES(name, opcode, operands) BOTH_WIDTHS(name, f16, opcode, operands) BOTH_WIDTHS(name, bf16, opcode, operands)

BOTH_TYPES(add, "add", "%1, %2")
BOTH_TYPES(sub, "sub.rn", "%1, %2")
BOTH_TYPES(mul, "mul.rn", "%1, %2")
BOTH_TYPES(fma, "fma.rn", "%1, %2, %3")
BOTH_TYPES(fma_relu, "fma.rn.relu", "%1, %2, %3")
BOTH_TYPES(neg, "neg", "%1")
BOTH_TYPES(abs, "abs", "%1")
BOTH_TYPES(min, "min", "%1, %2")
BOTH_TYPES(max, "max", "%1, %2")
BOTH_TYPES(min_nan, "min.NaN", "%1, %2")
BOTH_TYPES(max_nan, "max.NaN", "%1, %2")
BOTH_TYPES(tanh, "tanh.approx", "%1")
BOTH_WIDTHS(ex2, f16, "ex2.approx", "%1")
BOTH_WIDTHS(ex2_ftz, bf16, "ex2.approx.ftz", "%1")
BOTH_WIDTHS(mul_ftz, f16, "mul.ftz", "%1, %2")
BOTH_WIDTHS(add_sat, f16, "add.sat", "%1, %2")

// These give `a` where the comparison holds, and `c` elsewhere.
#define COMPARISON(name, type) \
    KERNEL(name##_##type, unsigned short, "h", "{ .reg .pred p; setp." #name "." #type " p, %1, %2; selp.b16 %0, %1, %3, p; }") \
    KERNEL(name##_##type##x2, unsigned, "r", "{ .reg .pred p, q; .reg .b16 a<2>, c<2>; setp." #name "." #type "x2 p|q, %1, %2;" \
        "mov.b32 {a0, a1}, %1; mov.b32 {c0, c1}, %3; selp.b16 a0, a0, c0, p; selp.b16 a1, a1, c1, q; mov.b32 %0, {a0, a1}; }")
COMPARISON(lt, f16)
COMPARISON(lt, bf16)
COMPARISON(geu, f16)
COMPARISON(geu, bf16)

#define NARROW(name, text) \
    extern "C" __global__ void name(unsigned* out, const float2* in) { \
        int i = blockIdx.x * blockDim.x + threadIdx.x; \
        asm(text : "=r"(out[i]) : "f"(in[i].y), "f"(in[i].x)); \
    }
NARROW(narrow_f16x2, "{ .reg .f16x2 pair; cvt.rn.f16x2.f32 pair, %1, %2; mov.b32 %0, pair; }")
NARROW(narrow_bf16x2, "cvt.rn.bf16x2.f32 %0, %1, %2;")
NARROW(truncate_bf16x2, "cvt.rz.bf16x2.f32 %0, %1, %2;")

KERNEL(permute, unsigned, "r", "prmt.b32 %0, %1, %2, %3;")
