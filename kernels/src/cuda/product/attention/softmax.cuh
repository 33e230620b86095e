// The online softmax of the kernels that use no tensor cores. Each lane accumulates `SLOTS` columns, and wider outputs
// take more blocks.

INLINE Value warp_max(Value x) {
#pragma unroll
    for (int distance = WARP / 2; distance > 0; distance /= 2) x = fmax(x, shuffle_xor(x, distance));
    return x;
}

// The online softmax of one query: its running sums, with the weights taken relative to the maximum score so far.
template <int SLOTS> struct OnlineSoftmax {
    Value max_score = hidden(), total = 0, weighted[SLOTS] = {};

    INLINE Value weight(Value score) const { return exp(score - base_of(max_score)); }

    INLINE void rescale_to(Value score) {
        const Value before = max_score;
        max_score = fmax(max_score, score);
        const Value shrink = weight(before);
        total *= shrink;
#pragma unroll
        for (int slot = 0; slot < SLOTS; slot++) weighted[slot] *= shrink;
    }

    // Adds one key's weighted value. `features` is that value, in shared memory.
    INLINE void accumulate(Value weight, const Value* features) {
#pragma unroll
        for (int slot = 0; slot < SLOTS; slot++) {
            weighted[slot] = multiply_add(weight, features[slot * WARP + lane_index()], weighted[slot]);
        }
    }
};
