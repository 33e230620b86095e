// Element types and scalar operations. NVRTC has no headers, so none is used.

#define INLINE __device__ __forceinline__

typedef long long i64;
typedef unsigned long long u64;

struct flag { unsigned char byte; };
struct f16 { unsigned short bits; };
struct bf16 { unsigned short bits; };

// `widen` gives the type that an element is computed in, and `put` rounds or wraps a value into an element.
template <class Integer> INLINE i64 widen(Integer x) { return x; }
INLINE bool widen(flag x) { return x.byte != 0; }
INLINE float widen(float x) { return x; }
INLINE double widen(double x) { return x; }
INLINE float widen(bf16 x) { return __uint_as_float((unsigned)x.bits << 16); }
INLINE float widen(f16 x) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
}

template <class Element, class T> INLINE void put(Element& element, T x) { element = (Element)x; }
INLINE void put(flag& element, bool x) { element.byte = x; }
INLINE void put(f16& element, float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(element.bits) : "f"(x)); }
INLINE void put(bf16& element, float x) {
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(element.bits) : "f"(x));
#else
    const unsigned bits = __float_as_uint(x);
    element.bits = x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

template <class Element, class T> INLINE T narrow(T x) {
    Element element;
    put(element, x);
    return widen(element);
}

template <class To, class From> INLINE To cast(From x) { return (To)x; }
// The instruction saturates as it should, but turns NaN into the least integer, where a cast must give 0.
template <> INLINE i64 cast<i64, float>(float x) { return x != x ? 0 : __float2ll_rz(x); }
template <> INLINE i64 cast<i64, double>(double x) { return x != x ? 0 : __double2ll_rz(x); }

// Integers wrap, which C++ promises only for unsigned ones.
template <class T> INLINE T add(T a, T b) { return a + b; }
template <class T> INLINE T multiply(T a, T b) { return a * b; }
INLINE i64 add(i64 a, i64 b) { return (u64)a + (u64)b; }
INLINE i64 subtract(i64 a, i64 b) { return (u64)a - (u64)b; }
INLINE i64 multiply(i64 a, i64 b) { return (u64)a * (u64)b; }
INLINE i64 negate(i64 x) { return subtract(0, x); }
INLINE i64 absolute(i64 x) { return x < 0 ? negate(x) : x; }

INLINE float multiply_add(float a, float b, float c) { return fmaf(a, b, c); }
INLINE double multiply_add(double a, double b, double c) { return fma(a, b, c); }
INLINE i64 multiply_add(i64 a, i64 b, i64 c) { return add(multiply(a, b), c); }

// NaN if either operand is.
template <class T> INLINE T minimum(T a, T b) { return a < b || a != a ? a : b; }
template <class T> INLINE T maximum(T a, T b) { return a > b || a != a ? a : b; }

template <class T> INLINE bool was_rounded_up(T remainder, T divisor) {
    return remainder != 0 && (remainder < 0) != (divisor < 0);
}

INLINE i64 floor_divide(i64 a, i64 b) {
    if (b == 0 || b == -1) return multiply(a, b);
    return a / b - was_rounded_up(a % b, b);
}

// Going through the remainder is exact where `floor(a / b)` would round up to the next integer.
template <class T> INLINE T floor_divide(T a, T b) {
    if (b == 0) return a / b;
    const T remainder = fmod(a, b);
    return copysign((T)(round(((double)a - remainder) / b) - was_rounded_up(remainder, b)), a / b);
}

INLINE i64 modulo(i64 a, i64 b) {
    if (b == 0 || b == -1) return 0;
    return was_rounded_up(a % b, b) ? a % b + b : a % b;
}

template <class T> INLINE T modulo(T a, T b) {
    const T remainder = fmod(a, b);
    return was_rounded_up(remainder, b) ? remainder + b : remainder;
}

INLINE i64 power(i64 base, i64 exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    i64 result = 1;
    for (u64 bits = absolute(exponent); bits != 0; bits /= 2) {
        if (bits % 2) result = multiply(result, base);
        base = multiply(base, base);
    }
    return result;
}

INLINE i64 shift_left(i64 x, i64 count) { return (u64)count < 64 ? (u64)x << count : 0; }
INLINE i64 shift_right(i64 x, i64 count) { return x >> ((u64)count < 64 ? count : 63); }
