// A tiled product without tensor cores. It is double buffered: the next panels travel from global memory to registers
// while this pair is multiplied.

constexpr int PANEL_STEPS = 16;

// The padding avoids bank conflicts in shared memory, and keeps packs aligned.
template <int LINES> using Panel = Value[PANEL_STEPS][LINES + 4];

// One thread's share of copying an operand's panels to shared memory.
template <int THREADS, int LINES, class Access, class Kernel> struct PanelReader {
    static constexpr int POINTS = Access::POINTS, PACKS = LINES * PANEL_STEPS / POINTS;
    static constexpr int SHARE = (PACKS + THREADS - 1) / THREADS;
    // Along the depth, neighbouring threads take eight steps of a line: a whole sector, and no bank twice.
    static constexpr int RUN = Access::ALONG ? 8 / POINTS : LINES / POINTS;
    const Factor<Access, Kernel> factor;
    const Index first_line;
    typename Factor<Access, Kernel>::Elements packs[SHARE];

    INLINE PanelReader(const Kernel& kernel, Index batch, Index first) : factor(kernel, batch), first_line(first) {}

    static INLINE bool has_share() { return PACKS >= THREADS || threadIdx.x < PACKS; }
    static INLINE int line(unsigned pack) { return Access::ALONG ? pack / RUN % LINES : pack % RUN * POINTS; }
    static INLINE int step(unsigned pack) {
        return Access::ALONG ? (pack / RUN / LINES * RUN + pack % RUN) * POINTS : pack / RUN;
    }

    INLINE void fetch(Index first, Index end) {
        if (!has_share()) return;
#pragma unroll
        for (int i = 0; i < SHARE; i++) {
            const unsigned pack = threadIdx.x % THREADS + i * THREADS;
            packs[i] = factor.load(first_line + line(pack), first + step(pack), end);
        }
    }

    INLINE void store(Panel<LINES>& panel) const {
        if (!has_share()) return;
#pragma unroll
        for (int i = 0; i < SHARE; i++) {
            const unsigned pack = threadIdx.x % THREADS + i * THREADS;
            Pack<Value, POINTS> values;
#pragma unroll
            for (int point = 0; point < POINTS; point++) {
                values.at[point] = value_of(packs[i].at[point]);
                if (Access::ALONG) panel[step(pack) + point][line(pack)] = values.at[point];
            }
            if (!Access::ALONG) store_pack(&panel[step(pack)][line(pack)], values);
        }
    }
};

// A block computes a tile of the product, and each thread holds `HIGH` by `WIDE` of its sums in registers.
template <int THREADS, int ROWS, int COLUMNS, class OfLhs, class OfRhs, int POINTS, class Kernel>
INLINE void tiles(const Kernel& kernel, const Split& split) {
    constexpr int WIDE = 4, HIGH = ROWS * COLUMNS / WIDE / THREADS;
    __shared__ union alignas(16) {
        struct { Panel<ROWS> lhs; Panel<COLUMNS> rhs; } panels[2];
        TileOfSums<ROWS, COLUMNS> sums;
    } shared;
    const Position corner = corner_of<ROWS, COLUMNS>(kernel);
    PanelReader<THREADS, ROWS, OfLhs, Kernel> lhs(kernel, corner.batch, corner.row);
    PanelReader<THREADS, COLUMNS, OfRhs, Kernel> rhs(kernel, corner.batch, corner.column);
    const int top = threadIdx.x / (COLUMNS / WIDE) * HIGH, left = threadIdx.x % (COLUMNS / WIDE) * WIDE;
    const Steps steps = steps_of(kernel, split);

    Pack<Value, WIDE> sums[HIGH] = {};
#pragma unroll 1
    for (Index next = steps.begin, buffer = 0; next - PANEL_STEPS < steps.end; next += PANEL_STEPS, buffer ^= 1) {
        if (next < steps.end) lhs.fetch(next, steps.end), rhs.fetch(next, steps.end);
        if (next > steps.begin) {
#pragma unroll 8
            for (int step = 0; step < PANEL_STEPS; step++) {
                const auto a = pack_at<HIGH>(&shared.panels[buffer ^ 1].lhs[step][top]);
                const auto b = pack_at<WIDE>(&shared.panels[buffer ^ 1].rhs[step][left]);
#pragma unroll
                for (int i = 0; i < HIGH; i++) {
#pragma unroll
                    for (int j = 0; j < WIDE; j++) sums[i].at[j] = multiply_add(a.at[i], b.at[j], sums[i].at[j]);
                }
            }
        }
        if (next < steps.end) lhs.store(shared.panels[buffer].lhs), rhs.store(shared.panels[buffer].rhs);
        __syncthreads();
    }
#pragma unroll
    for (int i = 0; i < HIGH; i++) store_pack(&shared.sums(top + i, left), sums[i]);
    __syncthreads();
    deliver<THREADS, POINTS>(kernel, split, corner, shared.sums);
}
