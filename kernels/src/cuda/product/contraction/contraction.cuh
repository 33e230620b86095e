// What all matrix products share. A line is a row of the left operand or a column of the right one, and a step is a
// position along the depth.

struct Lhs {};
struct Rhs {};

// How an operand is read: in packs of `PACK` elements, which lie along the depth or else across the lines.
template <class OperandSide, bool ALONG_DEPTH, int PACK> struct Access {
    using Side = OperandSide;
    static constexpr bool ALONG = ALONG_DEPTH;
    static constexpr int POINTS = PACK;
};

template <class Element> __device__ Element element_of(const Element*);
template <class Element> INLINE Value value_of(Element element) { return cast<Value>(widen(element)); }

// One batch of an operand. Lines past the end are read as the last and their results dropped, so that no loop tests for
// them.
template <class Access, class Kernel> struct Factor {
    using Side = typename Access::Side;
    using Pointer = decltype(((const Kernel*)0)->start(Side{}, 0));
    using Element = decltype(element_of(Pointer{}));
    using Elements = Pack<Element, Access::POINTS>;
    const Kernel& kernel;
    const Pointer start;

    INLINE Factor(const Kernel& kernel, Index batch) : kernel(kernel), start(kernel.start(Side{}, batch)) {}

    INLINE Pointer at(Index line, Index step) const {
        const Index last = kernel.lines(Side{}) - (Access::ALONG ? 1 : Access::POINTS);
        return start + (kernel.line(Side{}, min_index(line, last)) + kernel.step(Side{}, step));
    }

    // Steps from `end` on are zeros.
    INLINE Elements load(Index line, Index step, Index end) const {
        return step < end ? load_pack<Access::POINTS>(at(line, step)) : Elements{};
    }
};

// The range of the depth that one part sums. Each part has `split.span` steps.
struct Steps { Index begin, end; };

template <class Kernel> INLINE Steps steps_of(const Kernel& kernel, const Split& split, unsigned part = blockIdx.y) {
    const Index begin = part * split.span;
    return {begin, begin + min_index(split.span, kernel.depth() - begin)};
}

template <class Kernel> INLINE Index outputs_of(const Kernel& kernel) {
    return kernel.batches() * kernel.lines(Lhs{}) * kernel.lines(Rhs{});
}

struct Position { Index batch, row, column; };

template <class Kernel> INLINE Position position_of(const Kernel& kernel, Unsigned output) {
    MixedRadix<Unsigned> digits = {output};
    const Index column = digits.take(kernel.lines(Rhs{})), row = digits.take(kernel.lines(Lhs{}));
    return {(Index)digits.rest, row, column};
}

template <class Kernel> INLINE void finish_one(const Kernel& kernel, Position at, Value sum) {
    kernel.finish(at.batch, at.row, at.column, Pack<Value, 1>{{sum}});
}

// One thread's sum of every `STRIDE`th step.
template <int STRIDE, class Kernel> INLINE Value dot(const Kernel& kernel, Position at, Steps steps) {
    const Factor<Access<Lhs, true, 1>, Kernel> lhs(kernel, at.batch);
    const Factor<Access<Rhs, true, 1>, Kernel> rhs(kernel, at.batch);
    Value sum = 0;
#pragma unroll 4
    for (Index step = steps.begin; step < steps.end; step += STRIDE) {
        sum = multiply_add(value_of(*lhs.at(at.row, step)), value_of(*rhs.at(at.column, step)), sum);
    }
    return sum;
}

// Gives each output a thread of its own, for sums too short to gain from shared memory.
template <int THREADS, class Kernel> INLINE void short_sums(const Kernel& kernel, Split) {
    const Index output = thread_index<THREADS>();
    if (output >= outputs_of(kernel)) return;
    const Position at = position_of(kernel, output);
    finish_one(kernel, at, dot<1>(kernel, at, {0, kernel.depth()}));
}

// Gives each output a warp, with its lanes along the depth.
template <int THREADS, class Kernel> INLINE void dots(const Kernel& kernel, const Split& split) {
    const Index output = (Index)blockIdx.x * (THREADS / WARP) + warp_index();
    if (output >= outputs_of(kernel)) return;
    const Position at = position_of(kernel, output);
    const Steps steps = steps_of(kernel, split);
    Value sum = warp_sum(dot<WARP>(kernel, at, {steps.begin + lane_index(), steps.end}));
    if (split.parts > 1) {
        Value* partials = (Value*)split.partials + output * split.parts;
        if (lane_index() == 0) partials[blockIdx.y] = sum;
        if (!arrives_last<WARP>(output, split)) return;
        sum = 0;
        for (int part = lane_index(); part < split.parts; part += WARP) sum = add(sum, partial_at(partials + part));
        sum = warp_sum(sum);
    }
    if (lane_index() == 0) finish_one(kernel, at, sum);
}

// Where this block's tile starts. Blocks go down a band of a few tiles before they move right, so that those which run
// together share both operands in the L2 cache.
template <int ROWS, int COLUMNS, class Kernel> INLINE Position corner_of(const Kernel& kernel) {
    constexpr unsigned BAND = 8;
    const unsigned down = groups_of(ROWS, kernel.lines(Lhs{})), across = groups_of(COLUMNS, kernel.lines(Rhs{}));
    MixedRadix<unsigned> tile = {blockIdx.x};
    const unsigned in_batch = tile.take(down * across), top = in_batch / across / BAND * BAND;
    const unsigned in_band = in_batch - top * across, height = minimum(BAND, down - top);
    return {(Index)tile.rest, (Index)(top + in_band % height) * ROWS, (Index)(in_band / height) * COLUMNS};
}

// Hands a tile to the epilogue, or to `finish_parts` if it is one part of several.
template <int THREADS, int POINTS, class Kernel, class Tile>
INLINE void deliver(const Kernel& kernel, const Split& split, Position corner, Tile& tile) {
    const Index rows = kernel.lines(Lhs{}) - corner.row, columns = kernel.lines(Rhs{}) - corner.column;
    if (split.parts == 1) {
        return tile.template each_pack<THREADS, POINTS>(rows, columns, [&](int row, int column, auto sums) {
            kernel.finish(corner.batch, corner.row + row, corner.column + column, sums);
        });
    }
    const Index first_row = (blockIdx.y * kernel.batches() + corner.batch) * kernel.lines(Lhs{}) + corner.row;
    tile.template each_pack<THREADS, 1>(rows, columns, [&](int row, int column, auto sums) {
        ((Value*)split.partials)[(first_row + row) * kernel.lines(Rhs{}) + corner.column + column] = sums.at[0];
    });
}

// Adds up the partial sums of each output, and runs the epilogue.
template <int THREADS, class Kernel> INLINE void finish_parts(const Kernel& kernel, const Split& split) {
    const Index output = thread_index<THREADS>();
    if (output >= outputs_of(kernel)) return;
    const Value* partial = (const Value*)split.partials + output;
    Value sum = 0;
    for (int part = 0; part < (int)split.parts; part++, partial += outputs_of(kernel)) sum = add(sum, *partial);
    finish_one(kernel, position_of(kernel, output), sum);
}
