// A block's sums go through shared memory to the epilogue. Then its accesses are coalesced, and it is compiled once and
// not once for each register.

// The sums are swizzled in groups of four. That avoids bank conflicts when the fragments of a tensor-core product are
// written, and when packs of eight are read. `COLUMNS` is 16, or a multiple of 32.
template <int ROWS, int COLUMNS> struct alignas(16) TileOfSums {
    Value sums[ROWS][COLUMNS];

    INLINE Value& operator()(unsigned row, unsigned column) {
        const unsigned group = column / 4, swizzle = (row % 4 * 2 ^ group / 8 % 2) % (COLUMNS / 4);
        return sums[row][(group ^ swizzle) * 4 + column % 4];
    }

    template <int POINTS> INLINE Pack<Value, POINTS> pack(int row, int column) {
        constexpr int GROUP = POINTS < 4 ? POINTS : 4;
        Pack<Value, POINTS> pack;
#pragma unroll
        for (int first = 0; first < POINTS; first += GROUP) {
            const auto group = load_pack<GROUP>(&(*this)(row, column + first));
#pragma unroll
            for (int i = 0; i < GROUP; i++) pack.at[first + i] = group.at[i];
        }
        return pack;
    }

    // Shares the packs in the first `rows` and `columns` among the block's threads, for `visit(row, column, pack)`.
    template <int THREADS, int POINTS, class Visit> INLINE void each_pack(Index rows, Index columns, Visit visit) {
        constexpr int LANES = COLUMNS / POINTS, ROWS_AT_ONCE = THREADS / LANES;
        const int column = threadIdx.x % LANES * POINTS, end = min_index(rows, ROWS);
        if (column >= columns || threadIdx.x >= ROWS_AT_ONCE * LANES) return;
#pragma unroll 1
        for (int row = threadIdx.x / LANES; row < end; row += ROWS_AT_ONCE) visit(row, column, pack<POINTS>(row, column));
    }
};
