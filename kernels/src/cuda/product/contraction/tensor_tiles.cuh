// A tiled product of halves on tensor cores. The depth goes through a ring of stages in shared memory, so that the
// copies of several are in flight while one is multiplied.

// One thread's share of copying an operand's stages to shared memory.
//
// Packs are copied asynchronously. Any other view, such as a convolution's windows, is gathered through registers. Then
// neighbouring lanes read neighbouring elements, and each lane's own elements make a chunk in the other direction.
template <int THREADS, int LINES, int STEPS, class Access, class Kernel> struct StageReader {
    using Half = typename Factor<Access, Kernel>::Element;
    static constexpr bool GATHERS = Access::POINTS == 1, ALONG = Access::ALONG != GATHERS;
    static constexpr int ROWS = ALONG ? LINES : STEPS, SHARE = LINES * STEPS / CHUNK / THREADS;
    using Tile = SwizzledTile<Half, ROWS, ALONG ? STEPS : LINES>;
    const Factor<Access, Kernel> factor;
    const Index first_line;
    Pack<Half, CHUNK> gathered[SHARE];

    INLINE StageReader(const Kernel& kernel, Index batch, Index first) : factor(kernel, batch), first_line(first) {}

    static INLINE unsigned place(int i) { return threadIdx.x % THREADS + i * THREADS; }
    static INLINE int row(int i) { return GATHERS ? place(i) % ROWS : place(i) / Tile::CHUNKS; }
    static INLINE int chunk(int i) { return GATHERS ? place(i) / ROWS : place(i) % Tile::CHUNKS; }

    INLINE void fetch(Tile& tile, Index first, Index end) {
#pragma unroll
        for (int i = 0; i < SHARE; i++) {
#pragma unroll
            for (int point = 0; point < (GATHERS ? CHUNK : 1); point++) {
                const int column = chunk(i) * CHUNK + point;
                const Index line = first_line + (ALONG ? row(i) : column), step = first + (ALONG ? column : row(i));
                if constexpr (GATHERS) gathered[i].at[point] = factor.load(line, step, end).at[0];
                else copy_chunk_async(tile.chunk(row(i), chunk(i)), step < end ? factor.at(line, step) : factor.start, step < end);
            }
        }
    }

    INLINE void store_gathered(Tile& tile) const {
#pragma unroll
        for (int i = 0; GATHERS && i < SHARE; i++) store_pack(tile.chunk(row(i), chunk(i)), gathered[i]);
    }
};

// A block computes a tile of the product. Its warps stand in two rows, and each keeps its sums in registers.
template <int THREADS, int ROWS, int COLUMNS, int STEPS, int STAGES, int BYTES, class OfLhs, class OfRhs, int POINTS, class Kernel>
INLINE void tensor_tiles(const Kernel& kernel, const Split& split) {
    using Left = StageReader<THREADS, ROWS, STEPS, OfLhs, Kernel>;
    using Right = StageReader<THREADS, COLUMNS, STEPS, OfRhs, Kernel>;
    constexpr int WARPS_ACROSS = THREADS / WARP / 2, HIGH = ROWS / 2 / 16, WIDE = COLUMNS / WARPS_ACROSS / 16;
    struct Stage { typename Left::Tile lhs; typename Right::Tile rhs; };
    union Shared { Stage stages[STAGES]; TileOfSums<ROWS, COLUMNS> sums; };
    Shared& shared = dynamic_shared_as<Shared, BYTES>();
    const Position corner = corner_of<ROWS, COLUMNS>(kernel);
    Left lhs(kernel, corner.batch, corner.row);
    Right rhs(kernel, corner.batch, corner.column);
    const int top = warp_index() / WARPS_ACROSS * HIGH * 16, left = warp_index() % WARPS_ACROSS * WIDE * 16;
    const Steps steps = steps_of(kernel, split);
    const Index rounds = groups_of(STEPS, steps.end - steps.begin);

    Accumulator sums[HIGH][WIDE] = {};
    const auto multiply = [&](Stage& stage) {
#pragma unroll
        for (int step = 0; step < STEPS; step += 16) {
            Fragment b[WIDE];
#pragma unroll
            for (int j = 0; j < WIDE; j++) b[j] = load_fragment<false, Right::ALONG>(stage.rhs, left + j * 16, step);
#pragma unroll
            for (int i = 0; i < HIGH; i++) {
                const Fragment a = load_fragment<true, Left::ALONG>(stage.lhs, top + i * 16, step);
#pragma unroll
                for (int j = 0; j < WIDE; j++) multiply_fragments<typename Left::Half>(sums[i][j], a, b[j]);
            }
        }
    };
    // The first rounds only fill the ring. Each later one refills the stage that the round before it multiplied.
#pragma unroll 1
    for (Index ahead = 0; ahead < rounds + STAGES - 1; ahead++) {
        const bool multiplies = ahead >= STAGES - 1, fetches = ahead < rounds;
        Stage& refilled = shared.stages[(Unsigned)ahead % STAGES];
        const Index first = steps.begin + ahead * STEPS;
        if (multiplies) await_copies<STAGES - 2>();
        if (fetches) lhs.fetch(refilled.lhs, first, steps.end), rhs.fetch(refilled.rhs, first, steps.end);
        commit_copies();
        if (multiplies) multiply(shared.stages[(Unsigned)(ahead + 1) % STAGES]);
        if (fetches) lhs.store_gathered(refilled.lhs), rhs.store_gathered(refilled.rhs);
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < HIGH * WIDE; i++) store_sums(shared.sums, top + i / WIDE * 16, left + i % WIDE * 16, sums[i / WIDE][i % WIDE]);
    __syncthreads();
    deliver<THREADS, POINTS>(kernel, split, corner, shared.sums);
}
