// `mantissa * 2^exponent`: a running product that cannot overflow or underflow, in whatever order it is taken.

struct Extended {
    double mantissa;
    i64 exponent;

    Extended() = default;
    INLINE Extended(double mantissa, i64 exponent = 0) : mantissa(mantissa), exponent(exponent) {}

    INLINE Extended normalized() const {
        int shift;
        const double fraction = frexp(mantissa, &shift);
        return {fraction, exponent + shift};
    }

    // Scaling by more than 2^4096 takes any double to zero or infinity.
    INLINE double to_double() const {
        return exponent == 0 ? mantissa : ldexp(mantissa, (int)minimum<i64>(maximum<i64>(exponent, -4096), 4096));
    }
};

INLINE Extended multiply(Extended a, Extended b) {
    const double size = fabs(a.mantissa * b.mantissa);
    const bool is_normal = size >= 0x1p-1022 && isfinite(size);
    if (!is_normal) a = a.normalized(), b = b.normalized();
    return {a.mantissa * b.mantissa, a.exponent + b.exponent};
}

INLINE Extended shuffle_xor(Extended x, int distance, unsigned lanes = ALL_LANES) {
    return {shuffle_xor(x.mantissa, distance, lanes), shuffle_xor(x.exponent, distance, lanes)};
}
