// A matrix times up to `VECTORS` vectors, as in decoding. It is bound by memory, so the matrix is read once, straight
// into registers, with eight loads in flight for each thread. A block shares the vectors through shared memory.
//
// Several such products can share a launch. Each has the blocks from `split.stage` on, and its own counters of arrivals.

INLINE Position position_from(Lhs, Index batch, Index line, Index vector) { return {batch, line, vector}; }
INLINE Position position_from(Rhs, Index batch, Index line, Index vector) { return {batch, vector, line}; }

template <int THREADS, int LINES, int STEPS, int VECTORS, int BYTES, class OfMatrix, class OfVectors, class Kernel>
INLINE void gemv(const Kernel& kernel, const Split& split, int first_counter = 0) {
    constexpr bool ALONG = OfMatrix::ALONG;
    constexpr int LOADS = 8, OWN_LINES = ALONG ? LOADS : OfMatrix::POINTS, OWN_STEPS = ALONG ? OfMatrix::POINTS : LOADS;
    // Neighbouring lanes read neighbouring packs. Along the depth a warp has lines of its own, and otherwise steps.
    constexpr int LANES = ALONG ? STEPS / OWN_STEPS : LINES / OWN_LINES, SHARERS = ALONG ? 1 : THREADS / WARP;
    static_assert(LINES / OWN_LINES * (STEPS / OWN_STEPS) == THREADS && (!ALONG || LANES == WARP), "threads cover a round");
    const int near = threadIdx.x % LANES, far = threadIdx.x / LANES;
    const int own_line = (ALONG ? far : near) * OWN_LINES, own_step = (ALONG ? near : far) * OWN_STEPS;

    MixedRadix<unsigned> task = {blockIdx.x - (unsigned)split.stage};
    const int parts = split.parts, own_part = task.take(parts);
    const unsigned task_index = task.rest;
    const Index lines = kernel.lines(typename OfMatrix::Side{}), first_line = task.take(groups_of(LINES, lines)) * LINES;
    const Index batch = task.rest;
    const int count = kernel.lines(typename OfVectors::Side{});
    const Factor<OfMatrix, Kernel> matrix(kernel, batch);
    const Factor<OfVectors, Kernel> vectors(kernel, batch);
    const Steps steps = steps_of(kernel, split, own_part);
    // Rounds alternate between two copies of the vectors, so that each needs only one barrier.
    struct Shared {
        typename Factor<OfVectors, Kernel>::Element vectors[2][VECTORS * STEPS];
        Value sums[SHARERS][VECTORS * LINES];
    };
    Shared& shared = dynamic_shared_as<Shared, BYTES>();

    Value sums[VECTORS][OWN_LINES] = {};
#pragma unroll 1
    for (Index first = steps.begin, copy = 0; first < steps.end; first += STEPS, copy ^= 1) {
        typename Factor<OfMatrix, Kernel>::Elements packs[LOADS];
#pragma unroll
        for (int i = 0; i < LOADS; i++) {
            packs[i] = matrix.load(first_line + own_line + (ALONG ? i : 0), first + own_step + (ALONG ? 0 : i), steps.end);
        }
#pragma unroll 2
        for (int at = threadIdx.x * OfVectors::POINTS; at < count * STEPS; at += THREADS * OfVectors::POINTS) {
            store_pack(&shared.vectors[copy][at], vectors.load(at / STEPS, first + at % STEPS, steps.end));
        }
        __syncthreads();
        Value weights[OWN_LINES][OWN_STEPS];
#pragma unroll
        for (int i = 0; i < OWN_LINES * OWN_STEPS; i++) {
            const int line = i / OWN_STEPS, step = i % OWN_STEPS;
            weights[line][step] = value_of(ALONG ? packs[line].at[step] : packs[step].at[line]);
        }
#pragma unroll
        for (int vector = 0; vector < VECTORS; vector++) {
            if (vector >= count) break;
            const auto factors = load_pack<OWN_STEPS>(&shared.vectors[copy][vector * STEPS + own_step]);
#pragma unroll
            for (int i = 0; i < OWN_LINES * OWN_STEPS; i++) {
                const int line = i % OWN_LINES, step = i / OWN_LINES;
                sums[vector][line] = multiply_add(weights[line][step], value_of(factors.at[step]), sums[vector][line]);
            }
        }
    }

    constexpr int NEAREST = ALONG ? 1 : LANES;
#pragma unroll
    for (int vector = 0; vector < VECTORS; vector++) {
        if (vector >= count) break;
#pragma unroll 1
        for (int distance = WARP / 2; distance >= NEAREST; distance /= 2) {
#pragma unroll
            for (Value& sum : sums[vector]) sum = add(sum, shuffle_xor(sum, distance));
        }
        if (lane_index() >= NEAREST) continue;
#pragma unroll
        for (int line = 0; line < OWN_LINES; line++) {
            shared.sums[ALONG ? 0 : warp_index()][vector * LINES + own_line + line] = sums[vector][line];
        }
    }
    __syncthreads();
    const auto of_block = [&](int output) {
        Value sum = 0;
#pragma unroll
        for (int sharer = 0; sharer < SHARERS; sharer++) sum = add(sum, shared.sums[sharer][output]);
        return sum;
    };
    const int outputs = count * LINES;
    Value* partials = (Value*)split.partials + (parts > 1 ? task_index * parts * outputs : 0);
    if (parts > 1) {
        for (int at = threadIdx.x; at < outputs; at += THREADS) partials[own_part * outputs + at] = of_block(at);
        if (!arrives_last<THREADS>(first_counter + task_index, split)) return;
    }
#pragma unroll 1
    for (int at = threadIdx.x; at < outputs && first_line + at % LINES < lines; at += THREADS) {
        Value sum = parts > 1 ? 0 : of_block(at);
#pragma unroll 4
        for (int part = 0; parts > 1 && part < parts; part++) sum = add(sum, partial_at(partials + part * outputs + at));
        finish_one(kernel, position_from(typename OfMatrix::Side{}, batch, first_line + at % LINES, at / LINES), sum);
    }
}
