// A map kernel. `split.span` is the number of points that the grid covers, and `split.parts` is the grid stride along
// the outermost axis.

template <int THREADS, class Kernel> INLINE void map_points(const Kernel& kernel, const Split& split) {
    const Index point = thread_index<THREADS>();
    if (point < (Index)split.span) kernel.visit(point, split.parts);
}

// If the points are `RAGGED`, their count need not be a multiple of a pack, and the last thread takes the remainder one
// at a time.
template <int THREADS, int POINTS, bool RAGGED, class Kernel>
INLINE void map_packs(const Kernel& kernel, const Split& split) {
    const Index first = thread_index<THREADS>() * POINTS, end = split.span;
    if (first + POINTS <= end) return kernel.visit_pack(first, split.parts);
#pragma unroll 1
    for (Index point = first; RAGGED && point < end; point++) kernel.visit(point, split.parts);
}

// The padding avoids bank conflicts when a warp accesses a column.
template <class Element> struct Tile {
    Element elements[WARP][WARP + 1];
    INLINE Element& operator()(Unsigned row, Unsigned column) { return elements[row % WARP][column % WARP]; }
};

// A block takes a square of points. Its lanes go down the columns to load, and along the rows to compute and store.
template <int THREADS, class Kernel> INLINE void map_tiles(const Kernel& kernel) {
    constexpr int WARPS = THREADS / WARP;
    __shared__ typename Kernel::Tiles tiles;
    MixedRadix<unsigned> tile = {blockIdx.x};
    const Index left = tile.take(groups_of(WARP, kernel.columns())) * WARP;
    const Index top = tile.take(groups_of(WARP, kernel.rows())) * WARP, batch = tile.rest;
#pragma unroll
    for (int line = 0; line < WARP; line += WARPS) {
        const Index row = top + lane_index(), column = left + line + warp_index();
        if (row < kernel.rows() && column < kernel.columns()) kernel.fill(tiles, batch, row, column);
    }
    __syncthreads();
#pragma unroll 1
    for (int line = 0; line < WARP; line += WARPS) {
        const Index row = top + line + warp_index(), column = left + lane_index();
        if (row < kernel.rows() && column < kernel.columns()) kernel.visit_tile(tiles, batch, row, column);
    }
}
