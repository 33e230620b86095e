// The launches around a library's product.

// A box of a batch of matrices, and where a row-major copy of it lies.
struct Piece {
    char* address;
    i64 first[3], count[3], batch_stride, row_stride;
};

// Gives each thread `POINTS` neighbours in a row of the piece, for `visit(position, offset in the copy)`.
template <int THREADS, int POINTS, class Visit> INLINE void each_in(const Piece& piece, Visit visit) {
    MixedRadix<Unsigned> digits = {(Unsigned)thread_index<THREADS>()};
    const Index column = digits.take(piece.count[2] / POINTS) * POINTS, row = digits.take(piece.count[1]);
    const Index batch = digits.rest;
    if (batch >= piece.count[0]) return;
    const Position at = {(Index)piece.first[0] + batch, (Index)piece.first[1] + row, (Index)piece.first[2] + column};
    visit(at, batch * piece.batch_stride + row * piece.row_stride + column);
}

// Makes a matrix of an operand that is not one. Its rows are lines if it lies along the depth, and otherwise steps.
template <int THREADS, class Element, class Access, class Kernel>
INLINE void copy_operand(const Kernel& kernel, const Piece& piece) {
    each_in<THREADS, 1>(piece, [&](Position at, i64 offset) {
        const Factor<Access, Kernel> factor(kernel, at.batch);
        const auto element = Access::ALONG ? factor.at(at.row, at.column) : factor.at(at.column, at.row);
        put(((Element*)piece.address)[offset], value_of(*element));
    });
}

// Runs the epilogue on sums that the library has written, which may be in the very elements that it stores to.
template <int THREADS, class Element, int POINTS, class Kernel>
INLINE void finish_piece(const Kernel& kernel, const Piece& piece) {
    each_in<THREADS, POINTS>(piece, [&](Position at, i64 offset) {
        const auto written = load_pack<POINTS>((const Element*)piece.address + offset);
        Pack<Value, POINTS> sums;
#pragma unroll
        for (int point = 0; point < POINTS; point++) sums.at[point] = value_of(written.at[point]);
        kernel.finish(at.batch, at.row, at.column, sums);
    });
}

// Stands in for the library where it fails after earlier pieces have been stored.
template <int THREADS, class Kernel> INLINE void compute_piece(const Kernel& kernel, const Piece& piece) {
    each_in<THREADS, 1>(piece, [&](Position at, i64) { finish_one(kernel, at, dot<1>(kernel, at, {0, kernel.depth()})); });
}
