// One stage of Stockham's transform, with a thread for each result. It joins `split.parts` transforms of the length
// `split.span`. The first stage reads the input, the last writes the output, and the others take turns in the work space.

template <class Real> struct Complex {
    Real re, im;
};

INLINE Complex<float> turned(float half_turns) {
    Complex<float> unit;
    sincospif(half_turns, &unit.im, &unit.re);
    return unit;
}

INLINE Complex<double> turned(double half_turns) {
    Complex<double> unit;
    sincospi(half_turns, &unit.im, &unit.re);
    return unit;
}

// One line of a buffer that has all its real parts before the imaginary ones.
template <class Real> struct Line {
    Real* first;
    Index stride, to_imaginary;

    INLINE Real& re(Index step) const { return first[step * stride]; }
    INLINE Real& im(Index step) const { return first[to_imaginary + step * stride]; }
};

template <class Kernel> INLINE void fourier_stage(const Kernel& kernel, Split split) {
    typedef typename Kernel::Real Real;
    const Index length = kernel.length(), inner = kernel.inner(), bins = length / 2 + 1;
    const Index radix = split.parts, span = split.span, joined = radix * span;
    MixedRadix<Unsigned> digits = {(Unsigned)thread_index<THREADS>()};
    const Index column = digits.take(inner), result = digits.take(length), outer = digits.rest;
    const bool is_first = split.stage == 0, is_last = joined == length;
    if (outer >= kernel.outer() || (Kernel::FROM_REAL && is_last && result >= bins)) return;

    const auto line = [&](const Real* buffer, Index count) {
        return Line<Real>{(Real*)buffer + outer * count * inner + column, inner, kernel.outer() * count * inner};
    };
    const auto work_space = [&](i64 stage) { return kernel.out1 + (Index)(stage % 2) * 2 * kernel.outer() * length * inner; };
    const Line<Real> source = is_first ? line(kernel.in0, Kernel::TO_REAL ? bins : length) : line(work_space(split.stage + 1), length);
    const auto load = [&](Index step) -> Complex<Real> {
        if (is_first && Kernel::FROM_REAL) return {source.re(step), 0};
        if (is_first && Kernel::TO_REAL && step >= bins) return {source.re(length - step), -source.im(length - step)};
        if (is_first && Kernel::TO_REAL && (step == 0 || 2 * step == length)) return {source.re(step), 0};
        return {source.re(step), source.im(step)};
    };

    const Index frequency = result % joined, first = result / joined * span + result % span;
    Complex<Real> sum = load(first);
    // The angle is counted in whole numbers, so that it stays exact.
    for (Index part = 1, angle = frequency; part < radix; part++, angle = (angle + frequency) % joined) {
        const Complex<Real> x = load(first + part * (length / radix)), unit = turned((Real)(2 * angle) / (Real)joined);
        const Real sine = Kernel::IS_INVERSE ? unit.im : -unit.im;
        sum = {sum.re + (x.re * unit.re - x.im * sine), sum.im + (x.re * sine + x.im * unit.re)};
    }
    const Line<Real> target = is_last ? line(kernel.out0, Kernel::FROM_REAL ? bins : length) : line(work_space(split.stage), length);
    target.re(result) = sum.re;
    if (!(is_last && Kernel::TO_REAL)) target.im(result) = sum.im;
}
