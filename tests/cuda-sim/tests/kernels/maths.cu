// One kernel for each maths function and type: NAME_f32 and NAME_f64 compute out[i] = f(a[i], b[i]).

#define KERNEL(NAME, T, VALUE)                                          \
    extern "C" __global__ void NAME(T* out, const T* a, const T* b, int n) { \
        int i = blockIdx.x * blockDim.x + threadIdx.x;                  \
        if (i >= n) return;                                             \
        T x = a[i], y = b[i];                                           \
        out[i] = VALUE;                                                 \
    }
#define FLOAT(NAME, VALUE) KERNEL(NAME##_f32, float, VALUE) KERNEL(NAME##_f64, double, VALUE)
#define INTEGER(NAME, VALUE)                                                      \
    KERNEL(NAME##_i8, signed char, VALUE) KERNEL(NAME##_u8, unsigned char, VALUE) \
    KERNEL(NAME##_i16, short, VALUE) KERNEL(NAME##_u16, unsigned short, VALUE)    \
    KERNEL(NAME##_i32, int, VALUE) KERNEL(NAME##_u32, unsigned, VALUE)            \
    KERNEL(NAME##_i64, long long, VALUE) KERNEL(NAME##_u64, unsigned long long, VALUE)

FLOAT(add, x + y) FLOAT(subtract, x - y) FLOAT(multiply, x * y) FLOAT(divide, x / y) FLOAT(negative, -x)
FLOAT(exp, exp(x)) FLOAT(exp2, exp2(x)) FLOAT(expm1, expm1(x))
FLOAT(log, log(x)) FLOAT(log1p, log1p(x)) FLOAT(log2, log2(x)) FLOAT(log10, log10(x))
FLOAT(sin, sin(x)) FLOAT(cos, cos(x)) FLOAT(tan, tan(x))
FLOAT(sinh, sinh(x)) FLOAT(cosh, cosh(x)) FLOAT(tanh, tanh(x))
FLOAT(arcsin, asin(x)) FLOAT(arccos, acos(x)) FLOAT(arctan, atan(x)) FLOAT(arctan2, atan2(x, y))
FLOAT(erf, erf(x)) FLOAT(erfc, erfc(x)) FLOAT(power, pow(x, y)) FLOAT(fmod, fmod(x, y)) FLOAT(hypot, hypot(x, y))
FLOAT(sqrt, sqrt(x)) FLOAT(rsqrt, rsqrt(x)) FLOAT(cbrt, cbrt(x)) FLOAT(reciprocal, 1 / x)
FLOAT(floor, floor(x)) FLOAT(ceil, ceil(x)) FLOAT(rint, rint(x)) FLOAT(trunc, trunc(x))
FLOAT(fabs, fabs(x)) FLOAT(copysign, copysign(x, y)) FLOAT(fmin, fmin(x, y)) FLOAT(fmax, fmax(x, y))
FLOAT(less, x < y) FLOAT(not_equal, x != y) FLOAT(not_less, !(x < y)) FLOAT(logical_xor, (x != 0) != (y != 0))
FLOAT(isnan, isnan(x)) FLOAT(isinf, isinf(x)) FLOAT(isfinite, isfinite(x))

INTEGER(add, x + y) INTEGER(subtract, x - y) INTEGER(multiply, x * y) INTEGER(negative, -x)
INTEGER(quotient, y ? x / y : 0) INTEGER(fmod, y ? x % y : 0) INTEGER(seventh, x / 7)
INTEGER(minimum, x < y ? x : y) INTEGER(maximum, x > y ? x : y) INTEGER(absolute, x < 0 ? -x : x)
INTEGER(bitwise_and, x & y) INTEGER(bitwise_or, x | y) INTEGER(bitwise_xor, x ^ y) INTEGER(invert, ~x)
INTEGER(shift_left, x << (y & 7)) INTEGER(shift_right, x >> (y & 7)) INTEGER(field, (x >> 3) & 15)
INTEGER(less, x < y) INTEGER(greater_equal, x >= y)

KERNEL(high_u32, unsigned, __umulhi(x, y)) KERNEL(high_i32, int, __mulhi(x, y))
KERNEL(high_u64, unsigned long long, __umul64hi(x, y)) KERNEL(high_i64, long long, __mul64hi(x, y))
KERNEL(ones_u32, unsigned, __popc(x)) KERNEL(ones_u64, unsigned long long, __popcll(x))
KERNEL(leading_zeros_u32, unsigned, __clz(x)) KERNEL(leading_zeros_u64, unsigned long long, __clzll(x))
KERNEL(first_set_u32, unsigned, __ffs(x)) KERNEL(rotate_u32, unsigned, x << 13 | x >> 19)
KERNEL(rotate_u64, unsigned long long, x << 13 | x >> 51) KERNEL(swap_bytes_u32, unsigned, __byte_perm(x, 0, 0x0123))

KERNEL(add_down_f32, float, __fadd_rd(x, y)) KERNEL(multiply_up_f32, float, __fmul_ru(x, y))
KERNEL(fma_to_zero_f32, float, __fmaf_rz(x, y, x))
KERNEL(add_down_f64, double, __dadd_rd(x, y)) KERNEL(multiply_up_f64, double, __dmul_ru(x, y))

// Instructions that only inline PTX or other versions of the compiler produce: ptx_NAME.
#define PTX(NAME, TEXT)                                                                          \
    __device__ unsigned NAME(unsigned x, unsigned y) {                                           \
        asm("{ .reg .pred p; " TEXT " }" : "+r"(x) : "r"(y));                       \
        return x;                                                                                \
    }                                                                                            \
    KERNEL(ptx_##NAME##_u32, unsigned, NAME(x, y))
PTX(is_finite, "testp.finite.f32 p, %0; selp.u32 %0, 1, 0, p;")
PTX(guarded, "setp.lo.u32 p, %0, %1; @!p mov.u32 %0, %1;")
PTX(extract, "bfe.s32 %0, %0, 4, 8;")
PTX(insert, "bfi.b32 %0, %1, %0, 8, 4;")
PTX(dot_of_bytes, "dp4a.u32.u32 %0, %0, %1, 5;")
PTX(dot_of_halves, "dp2a.hi.s32.u32 %0, %0, %1, 0;")
PTX(indexed, "{ and.b32 %0, %0, 1; T: .branchtargets A, B; brx.idx %0, T; A: mov.u32 %0, %1; B: }")

#define CAST(NAME, FROM, TO, VALUE)                               \
    extern "C" __global__ void NAME(TO* out, const FROM* a, int n) { \
        int i = blockIdx.x * blockDim.x + threadIdx.x;            \
        if (i >= n) return;                                       \
        FROM x = a[i];                                            \
        out[i] = VALUE;                                           \
    }
#define CASTS(NAME, FROM)                                                                       \
    CAST(NAME##_to_f32, FROM, float, x) CAST(NAME##_to_f64, FROM, double, x)                    \
    CAST(NAME##_to_i8, FROM, signed char, x) CAST(NAME##_to_u8, FROM, unsigned char, x)         \
    CAST(NAME##_to_i32, FROM, int, x) CAST(NAME##_to_i64, FROM, long long, x) CAST(NAME##_to_bool, FROM, bool, x)
CASTS(f32, float) CASTS(f64, double) CASTS(i8, signed char) CASTS(u8, unsigned char) CASTS(i32, int) CASTS(i64, long long)

__device__ float widen(unsigned short x) { float y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x)); return y; }
__device__ unsigned short half(float x) { unsigned short y; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y; }
__device__ unsigned short half(double x) { unsigned short y; asm("cvt.rn.f16.f64 %0, %1;" : "=h"(y) : "d"(x)); return y; }
CAST(f16_to_f32, unsigned short, float, widen(x))
CAST(f32_to_f16, float, unsigned short, half(x))
CAST(f64_to_f16, double, unsigned short, half(x))

#if __CUDA_ARCH__ >= 800
__device__ unsigned short brain(float x) { unsigned short y; asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(y) : "f"(x)); return y; }
CAST(f32_to_bf16, float, unsigned short, brain(x))
#endif
