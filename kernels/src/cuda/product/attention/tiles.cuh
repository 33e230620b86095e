// Flash attention without tensor cores. A block takes a tile of 32 rows through tiles of 32 terms. Each warp has `OWN`
// of the rows. Its lanes stand for terms while it computes weights, and for columns while it mixes.

// A hidden key is marked by the weight -0.0, which no exponential gives.
INLINE bool is_hidden_weight(Value weight) { return weight == 0 && signbit(weight); }

template <int THREADS, int SLOTS, class Kernel> INLINE void attend_tiles(const Kernel& kernel) {
    constexpr int OWN = WARP / (THREADS / WARP), COLUMNS = SLOTS * WARP;
    __shared__ struct alignas(16) {
        Value rows[WARP][WARP + 4];     // [step][row]
        Value weights[WARP][WARP + 4];  // [term][row]
        Value terms[WARP][WARP + 1];    // [step][term]
        Value mixed[WARP][COLUMNS];     // [term][column], and at the end [row][column]
    } shared;
    MixedRadix<unsigned> tile = {blockIdx.x};
    const Index first_column = tile.take(groups_of(COLUMNS, kernel.columns())) * COLUMNS;
    const Index first_row = tile.take(groups_of(WARP, kernel.rows())) * WARP, batch = tile.rest;
    const auto mask = kernel.mask(batch);
    const auto mixed = kernel.mixed(batch);
    const int lane = lane_index(), own = warp_index() * OWN;
    const auto row_at = [&](int i) { return min_index(first_row + i, kernel.rows() - 1); };
    const Index end = kernel.end(row_at(WARP - 1));

    OnlineSoftmax<SLOTS> softmax[OWN];
    for (Index first_term = kernel.begin(first_row); first_term < end; first_term += WARP) {
        const auto term_at = [&](int i) { return min_index(first_term + i, end - 1); };
        const auto dots = [&](auto rows, auto terms, Index width) {
            Pack<Value, OWN> sums = {};
            for (Index step = lane; step - lane < width; step += WARP) {
#pragma unroll
                for (int i = 0; i < OWN; i++) {
                    shared.rows[lane][own + i] = step < width ? rows(row_at(own + i), step) : 0;
                    shared.terms[lane][own + i] = step < width ? terms(term_at(own + i), step) : 0;
                }
                __syncthreads();
#pragma unroll 8
                for (int at = 0; at < WARP; at++) {
                    const auto factors = pack_at<OWN>(&shared.rows[at][own]);
#pragma unroll
                    for (int i = 0; i < OWN; i++) sums.at[i] = multiply_add(factors.at[i], shared.terms[at][lane], sums.at[i]);
                }
                __syncthreads();
            }
            return sums;
        };
        const auto scores = dots(kernel.row_factors(batch), kernel.term_factors(batch), kernel.depth());
        Pack<Value, OWN> products = {};
        if constexpr (HAS_SLOPES) products = dots(kernel.row_features(batch), kernel.term_features(batch), kernel.features());
        bool has_non_finite = false;
#pragma unroll
        for (int i = 0; i < OWN; i++) {
            const Index row = row_at(own + i), term = term_at(lane), query = IS_BY_KEY ? term : row;
            const bool is_visible = kernel.begin(row) <= term && first_term + lane < kernel.end(row) && shows(mask, row, term);
            const Value score = is_visible ? biased(scores.at[i] * kernel.scale(), mask, row, term) : hidden();
            Value kept = 1, weight;
            if constexpr (HAS_DROPOUT) {
                const auto dropout = kernel.dropout(batch);
                kept = dropout.kept(query, IS_BY_KEY ? row : term, 1) ? dropout.gain() : 0;
            }
            if constexpr (IS_GRADIENT) {
                weight = gradient_weight(score, products.at[i], kept, statistics_of(kernel, batch, query), [](Value x) { return exp(x); });
            } else {
                softmax[i].rescale_to(warp_max(score));
                weight = is_visible ? softmax[i].weight(score) : (Value)-0.0;
                softmax[i].total += weight;
                weight *= kept;
            }
            if (IS_STATISTICS) continue;
            shared.weights[lane][own + i] = weight;
#pragma unroll
            for (int slot = 0; slot < SLOTS; slot++) {
                const Value value = mixed(term_at(own + i), min_index(first_column + slot * WARP + lane, kernel.columns() - 1));
                shared.mixed[own + i][slot * WARP + lane] = MIXES_KEYS && !isfinite(value) ? 0 : value;
                has_non_finite |= !IS_GRADIENT && !isfinite(value);
            }
        }
        if (IS_STATISTICS) continue;
        const int count = min_index(WARP, kernel.end(row_at(own + OWN - 1)) - first_term);
        // Zero times a NaN or an infinity is NaN, so a tile that has one must skip its hidden keys.
        if (__syncthreads_or(has_non_finite)) {
#pragma unroll 1
            for (int term = 0; term < count; term++) {
#pragma unroll
                for (int i = 0; i < OWN; i++) {
                    const Value weight = shared.weights[term][own + i];
                    if (!is_hidden_weight(weight)) softmax[i].accumulate(weight, shared.mixed[term]);
                }
            }
        } else {
#pragma unroll 4
            for (int term = 0; term < count; term++) {
                const auto weights = pack_at<OWN>(&shared.weights[term][own]);
#pragma unroll
                for (int i = 0; i < OWN; i++) softmax[i].accumulate(weights.at[i], shared.mixed[term]);
            }
        }
        __syncthreads();
    }

    // The results go through shared memory, so that the epilogue is compiled once and not once for each register.
#pragma unroll
    for (int i = 0; i < OWN; i++) {
        const Value total = warp_sum(softmax[i].total);
#pragma unroll
        for (int slot = 0; slot < SLOTS; slot++) {
            Value& result = shared.mixed[own + i][slot * WARP + lane];
            if (IS_STATISTICS) result = lane == 0 ? base_of(softmax[i].max_score) : normalized(1, total);
            else if (IS_GRADIENT) result = softmax[i].weighted[slot] * (HAS_SLOPES ? kernel.scale() : 1);
            else result = normalized(softmax[i].weighted[slot], total);
        }
    }
#pragma unroll 1
    for (int i = own; i < own + OWN && first_row + i < kernel.rows(); i++) {
#pragma unroll 1
        for (int column = lane; column < COLUMNS && first_column + column < kernel.columns(); column += WARP) {
            kernel.finish(batch, first_row + i, first_column + column, Pack<Value, 1>{{shared.mixed[i][column]}});
        }
    }
}
