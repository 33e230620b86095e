// Matrix products. A line is a row of the left operand or a column of the right one, and a step is a position along
// the depth. Lines past the end are read as the last line and their results dropped, so that no loop tests for them.

struct Lhs {};
struct Rhs {};
INLINE Rhs other(Lhs) { return {}; }
INLINE Lhs other(Rhs) { return {}; }

template <class Element> INLINE Value read(const Element* line, i64 offset) { return cast<Value>(widen(line[offset])); }

template <class Kernel, class Side> INLINE auto line_or_last(const Kernel& kernel, Side side, Index batch, Index line) {
    return kernel.line(side, batch, min_index(line, kernel.lines(side) - 1));
}

// The range of the depth that this block sums. Each part has `split.span` steps.
struct Steps { Index begin, end; };

template <class Kernel> INLINE Steps steps_of(const Kernel& kernel, const Split& split) {
    const Index begin = blockIdx.y * split.span;
    return {begin, begin + min_index(split.span, kernel.depth() - begin)};
}

template <class Kernel> INLINE Index outputs_of(const Kernel& kernel) {
    return kernel.batches() * kernel.lines(Lhs{}) * kernel.lines(Rhs{});
}

// Hands a sum to the epilogue, or to `finish_parts` if it is one part of several.
template <class Kernel>
INLINE void deliver(const Kernel& kernel, const Split& split, Index batch, Index row, Index column, Value sum) {
    if (split.parts == 1) return kernel.finish(batch, row, column, sum);
    const Index output = (batch * kernel.lines(Lhs{}) + row) * kernel.lines(Rhs{}) + column;
    ((Value*)split.partials)[blockIdx.y * outputs_of(kernel) + output] = sum;
}

template <class Kernel>
INLINE void finish_line(const Kernel& kernel, Lhs, Index batch, Index row, Index column, Value sum) {
    kernel.finish(batch, row, column, sum);
}

template <class Kernel>
INLINE void finish_line(const Kernel& kernel, Rhs, Index batch, Index column, Index row, Value sum) {
    kernel.finish(batch, row, column, sum);
}

// Gives each thread one of `count` outputs from `first` on, and finishes it with `sum(place, batch, row, column)`.
template <int THREADS, class Kernel, class Sum>
INLINE void each_output(const Kernel& kernel, Index first, Index count, Sum sum) {
    const Index place = thread_index<THREADS>();
    if (place >= count) return;
    MixedRadix<Unsigned> digits = {(Unsigned)(first + place)};
    const Index column = digits.take(kernel.lines(Rhs{})), row = digits.take(kernel.lines(Lhs{}));
    kernel.finish(digits.rest, row, column, sum(place, digits.rest, row, column));
}

template <class Kernel> INLINE Value whole_sum(const Kernel& kernel, Index batch, Index row, Index column) {
    const auto lhs = kernel.line(Lhs{}, batch, row);
    const auto rhs = kernel.line(Rhs{}, batch, column);
    Value sum = 0;
    for (Index step = 0; step < kernel.depth(); step++) {
        sum = multiply_add(read(lhs, kernel.step(Lhs{}, step)), read(rhs, kernel.step(Rhs{}, step)), sum);
    }
    return sum;
}

// Runs the epilogue for `split.span` outputs from `split.stage` on, after adding up their partial sums from scratch
// memory. If there are no parts, it computes the sums itself.
template <int THREADS, class Kernel> INLINE void finish_parts(const Kernel& kernel, const Split& split) {
    each_output<THREADS>(kernel, split.stage, split.span, [&](Index place, Index batch, Index row, Index column) {
        if (split.parts == 0) return whole_sum(kernel, batch, row, column);
        const Value* partial = (const Value*)split.partials + place;
        Value sum = 0;
        for (int part = 0; part < (int)split.parts; part++, partial += split.span) sum = add(sum, *partial);
        return sum;
    });
}

// Gives each output a thread of its own, for sums too short to gain from shared memory.
template <int THREADS, class Kernel> INLINE void short_sums(const Kernel& kernel) {
    each_output<THREADS>(kernel, 0, outputs_of(kernel), [&](Index, Index batch, Index row, Index column) {
        return whole_sum(kernel, batch, row, column);
    });
}

// One thread's dot products of a vector with `LINES` lines of a matrix. The lines are `SPACING` apart, and the thread
// takes every `STRIDE`th step.
template <int LINES, int SPACING, int STRIDE, class Kernel, class Side>
INLINE auto dot_lines(const Kernel& kernel, Side side, Index batch, Index vector, Index first, Steps steps) {
    const auto factors = kernel.line(other(side), batch, vector);
    decltype(kernel.line(side, 0, 0)) lines[LINES];
#pragma unroll
    for (int i = 0; i < LINES; i++) lines[i] = line_or_last(kernel, side, batch, first + i * SPACING);
    Pack<Value, LINES> sums = {};
#pragma unroll 8
    for (Index step = steps.begin; step < steps.end; step += STRIDE) {
        const Value factor = read(factors, kernel.step(other(side), step));
#pragma unroll
        for (int i = 0; i < LINES; i++) {
            sums.at[i] = multiply_add(read(lines[i], kernel.step(side, step)), factor, sums.at[i]);
        }
    }
    return sums;
}

// A matrix times a vector, with a warp's lanes along the depth of `LINES` lines.
template <int THREADS, int LINES, class Side, class Kernel>
INLINE void vector_along(const Kernel& kernel, Side side, const Split& split) {
    const Unsigned task_index = (Unsigned)blockIdx.x * (THREADS / WARP) + warp_index();
    MixedRadix<Unsigned> task = {task_index};
    const Index first = task.take(groups_of(LINES, kernel.lines(side))) * LINES;
    const Index vector = task.take(kernel.lines(other(side))), batch = task.rest;
    if (batch >= kernel.batches()) return;
    Steps steps = steps_of(kernel, split);
    steps.begin += lane_index();
    const auto sums = dot_lines<LINES, 1, WARP>(kernel, side, batch, vector, first, steps);
    Value own = 0;
#pragma unroll
    for (int i = 0; i < LINES; i++) {
        const Value sum = warp_sum(sums.at[i]);
        if (lane_index() == i) own = sum;
    }
    if (split.parts > 1) {
        const int count = split.parts * LINES;
        Value* partials = (Value*)split.partials + task_index * count;
        if (lane_index() < LINES) partials[blockIdx.y * LINES + lane_index()] = own;
        if (!arrives_last<WARP>(task_index, split)) return;
        own = 0;
        for (int at = lane_index(); at < count; at += WARP) own = add(own, partial_at(partials + at));
#pragma unroll
        for (int distance = WARP / 2; distance >= LINES; distance /= 2) own = add(own, shuffle_xor(own, distance));
    }
    const Index line = first + lane_index();
    if (lane_index() < LINES && line < kernel.lines(side)) finish_line(kernel, side, batch, line, vector, own);
}

// A matrix times a vector, with a warp's lanes across `THREADS` lines. The block's warps take the steps in turn.
template <int THREADS, class Side, class Kernel>
INLINE void vector_across(const Kernel& kernel, Side side, const Split& split) {
    constexpr int WARPS = THREADS / WARP;
    __shared__ Value of_warp[WARPS][THREADS];
    MixedRadix<unsigned> task = {blockIdx.x};
    const Index first = task.take(groups_of(THREADS, kernel.lines(side))) * THREADS;
    const Index vector = task.take(kernel.lines(other(side))), batch = task.rest;
    Steps steps = steps_of(kernel, split);
    steps.begin += warp_index();
    const auto sums = dot_lines<WARPS, WARP, WARPS>(kernel, side, batch, vector, first + lane_index(), steps);
#pragma unroll
    for (int i = 0; i < WARPS; i++) of_warp[warp_index()][i * WARP + lane_index()] = sums.at[i];
    __syncthreads();
    Value sum = 0;
#pragma unroll
    for (int warp = 0; warp < WARPS; warp++) sum = add(sum, of_warp[warp][threadIdx.x]);
    if (split.parts > 1) {
        const int parts = split.parts;
        Value* partials = (Value*)split.partials + blockIdx.x * parts * THREADS + threadIdx.x;
        partials[blockIdx.y * THREADS] = sum;
        if (!arrives_last<THREADS>(blockIdx.x, split)) return;
        sum = 0;
#pragma unroll 8
        for (int part = 0; part < parts; part++) sum = add(sum, partial_at(partials + part * THREADS));
    }
    const Index line = first + (int)threadIdx.x;
    if (line < kernel.lines(side)) finish_line(kernel, side, batch, line, vector, sum);
}

constexpr int TILE_STEPS = 16;

// The padding avoids bank conflicts in shared memory, and keeps packs aligned.
template <int LINES> using Panel = Value[TILE_STEPS][LINES + 4];

// One thread's share of copying an operand's panels to shared memory. Neighbouring threads read neighbouring
// elements: along the depth if `ALONG`, and otherwise across the lines.
template <int THREADS, int LINES, bool ALONG, class Side, class Kernel> struct PanelReader {
    static constexpr int SHARE = LINES * TILE_STEPS / THREADS;
    decltype(((const Kernel*)0)->line(Side{}, 0, 0)) starts[ALONG ? SHARE : 1];

    static INLINE int line(int i) {
        return ALONG ? (int)threadIdx.x / TILE_STEPS + i * (THREADS / TILE_STEPS) : threadIdx.x % LINES;
    }
    static INLINE int step(int i) {
        if (ALONG) return threadIdx.x % TILE_STEPS;
        return LINES == THREADS ? i : (int)threadIdx.x / LINES + i * (THREADS / LINES);
    }

    INLINE PanelReader(const Kernel& kernel, Index batch, Index first) {
#pragma unroll
        for (int i = 0; i < (ALONG ? SHARE : 1); i++) starts[i] = line_or_last(kernel, Side{}, batch, first + line(i));
    }

    INLINE void copy(const Kernel& kernel, Index first, int count, Panel<LINES>& panel) const {
#pragma unroll
        for (int i = 0; i < SHARE; i++) {
            const bool inside = count == TILE_STEPS || step(i) < count;
            panel[step(i)][line(i)] = inside ? read(starts[ALONG ? i : 0], kernel.step(Side{}, first + step(i))) : 0;
        }
    }
};

// A block computes a tile of the product, and each thread holds `HIGH` by `WIDE` of its sums in registers.
template <int ROWS, int COLUMNS, int HIGH, int WIDE, bool LHS_ALONG, bool RHS_ALONG, class Kernel>
INLINE void tiles(const Kernel& kernel, const Split& split) {
    constexpr int THREADS = ROWS / HIGH * (COLUMNS / WIDE);
    __shared__ union alignas(16) {
        struct { Panel<ROWS> lhs; Panel<COLUMNS> rhs; } panels;
        Value sums[ROWS][COLUMNS];
    } shared;
    MixedRadix<unsigned> tile = {blockIdx.x};
    const Index first_column = tile.take(groups_of(COLUMNS, kernel.lines(Rhs{}))) * COLUMNS;
    const Index first_row = tile.take(groups_of(ROWS, kernel.lines(Lhs{}))) * ROWS, batch = tile.rest;
    const PanelReader<THREADS, ROWS, LHS_ALONG, Lhs, Kernel> lhs(kernel, batch, first_row);
    const PanelReader<THREADS, COLUMNS, RHS_ALONG, Rhs, Kernel> rhs(kernel, batch, first_column);
    const int top = threadIdx.x / (COLUMNS / WIDE) * HIGH, left = threadIdx.x % (COLUMNS / WIDE) * WIDE;
    const Steps steps = steps_of(kernel, split);

    Pack<Value, WIDE> sums[HIGH] = {};
    for (Index first = steps.begin; first < steps.end; first += TILE_STEPS) {
        const auto copy = [&](int count) {
            lhs.copy(kernel, first, count, shared.panels.lhs);
            rhs.copy(kernel, first, count, shared.panels.rhs);
        };
        // With a constant count, the compiler removes the copy's bounds tests.
        if (steps.end - first >= TILE_STEPS) copy(TILE_STEPS);
        else copy(steps.end - first);
        __syncthreads();
#pragma unroll 8
        for (int step = 0; step < TILE_STEPS; step++) {
            const auto a = pack_at<HIGH>(&shared.panels.lhs[step][top]);
            const auto b = pack_at<WIDE>(&shared.panels.rhs[step][left]);
#pragma unroll
            for (int i = 0; i < HIGH; i++) {
#pragma unroll
                for (int j = 0; j < WIDE; j++) sums[i].at[j] = multiply_add(a.at[i], b.at[j], sums[i].at[j]);
            }
        }
        __syncthreads();
    }

    // The sums go through shared memory, so that the epilogue is coalesced, and is compiled once and not once for each
    // register.
#pragma unroll
    for (int i = 0; i < HIGH; i++) *(Pack<Value, WIDE>*)&shared.sums[top + i][left] = sums[i];
    __syncthreads();
    const int column = threadIdx.x % COLUMNS, rows = min_index(ROWS, kernel.lines(Lhs{}) - first_row);
    if (first_column + column >= kernel.lines(Rhs{})) return;
#pragma unroll 1
    for (int row = threadIdx.x / COLUMNS; row < rows; row += THREADS / COLUMNS) {
        deliver(kernel, split, batch, first_row + row, first_column + column, shared.sums[row][column]);
    }
}
