// Factorizations of matrices that are at most a warp wide, and triangular solves.

template <class T> INLINE T from_lane(T x, int lane) { return __shfl_sync(ALL_LANES, x, lane); }

// A warp holds one matrix in its registers, with a row in each lane. The other lanes repeat the last row.
template <class Kernel> struct Rows {
    typedef typename Kernel::Real Real;
    static constexpr int SIZE = Kernel::SIZE;
    Real row[SIZE];
    Index matrix;

    INLINE bool load(const Kernel& kernel) {
        matrix = thread_index<THREADS>() / WARP;
        if (matrix >= kernel.batch()) return false;
        const Index first = (matrix * SIZE + min_index(lane_index(), SIZE - 1)) * SIZE;
#pragma unroll
        for (int column = 0; column < SIZE; column++) row[column] = kernel.in0[first + column];
        return true;
    }

    INLINE void store(Real* to) const {
#pragma unroll
        for (int column = 0; column < SIZE; column++) to[column] = row[column];
    }
};

template <class Kernel> INLINE void factor_cholesky(const Kernel& kernel, Split) {
    typedef typename Kernel::Real Real;
    constexpr int SIZE = Kernel::SIZE;
    Rows<Kernel> rows;
    if (!rows.load(kernel)) return;
    bool is_definite = true;
#pragma unroll
    for (int step = 0; step < SIZE; step++) {
        const Real pivot = from_lane(rows.row[step], step);
        is_definite &= pivot > 0;
        const Real factor = lane_index() < step ? 0 : rows.row[step] / sqrt(pivot);
        rows.row[step] = factor;
#pragma unroll
        for (int column = step + 1; column < SIZE; column++) {
            rows.row[column] = multiply_add(-factor, from_lane(factor, column), rows.row[column]);
        }
    }
#pragma unroll
    for (int column = 0; column < SIZE; column++) {
        if (!is_definite) rows.row[column] = __uint_as_float(0x7fc00000);
    }
    if (lane_index() < SIZE) rows.store(kernel.out0 + (rows.matrix * SIZE + lane_index()) * SIZE);
}

// Rows stay in their lanes, and only the `place` where each will be stored changes.
template <class Kernel> INLINE void factor_lu(const Kernel& kernel, Split) {
    typedef typename Kernel::Real Real;
    constexpr int SIZE = Kernel::SIZE;
    Rows<Kernel> rows;
    if (!rows.load(kernel)) return;
    int place = lane_index();
#pragma unroll
    for (int step = 0; step < SIZE; step++) {
        const Real own = fabs(rows.row[step]);
        Real greatest = place < step || place >= SIZE ? -2 : own == own ? own : -1;
        // The earliest place wins a tie, and brings its lane along in the low bits.
        int best = place * WARP + lane_index();
        for (int distance = WARP / 2; distance > 0; distance /= 2) {
            const Real other = shuffle_xor(greatest, distance);
            const int rival = shuffle_xor(best, distance);
            if (other > greatest || (other == greatest && rival < best)) greatest = other, best = rival;
        }
        const int lane = best % WARP;
        place = lane_index() == lane ? step : place == step ? best / WARP : place;
        const Real factor = rows.row[step] / from_lane(rows.row[step], lane);
        if (place > step) rows.row[step] = factor;
#pragma unroll
        for (int column = step + 1; column < SIZE; column++) {
            const Real above = from_lane(rows.row[column], lane);
            if (place > step) rows.row[column] = multiply_add(-factor, above, rows.row[column]);
        }
    }
    if (place >= SIZE) return;
    Real* stacked = kernel.out0 + rows.matrix * (SIZE + 1) * SIZE;
    rows.store(stacked + place * SIZE);
    stacked[SIZE * SIZE + place] = lane_index();
}

// A thread solves for one column, and reads back only what it has written itself.
template <class Kernel> INLINE void substitute(const Kernel& kernel, Split) {
    MixedRadix<Unsigned> digits = {(Unsigned)thread_index<THREADS>()};
    const Index column = digits.take(kernel.width()), matrix = digits.rest, size = kernel.size();
    if (matrix >= kernel.batch()) return;
    const auto in_order = [&](Index step) { return Kernel::IS_UPPER ? size - 1 - step : step; };
    const auto at = [&](Index row) { return (matrix * size + row) * kernel.width() + column; };
    for (Index step = 0; step < size; step++) {
        const Index row = in_order(step), first = (matrix * size + row) * size;
        auto rest = kernel.in1[at(row)];
        for (Index earlier = 0; earlier < step; earlier++) {
            rest = multiply_add(-kernel.in0[first + in_order(earlier)], kernel.out0[at(in_order(earlier))], rest);
        }
        kernel.out0[at(row)] = Kernel::IS_UNIT ? rest : rest / kernel.in0[first + row];
    }
}
