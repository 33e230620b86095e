// Flash attention, with an online softmax. A block computes `SLOTS` features in each lane, and wider values take more
// blocks.

// One batch of an operand.
template <class Element> struct Matrix {
    const Element* start;
    i64 row_stride, column_stride;
    INLINE Value operator()(Index row, Index column) const {
        return cast<Value>(widen(start[row * row_stride + column * column_stride]));
    }
};

struct NoMask {};

INLINE Value hidden() { return __uint_as_float(0xff800000u); }

// A bool mask hides keys, and a float mask is added to their scores.
template <class Mask> INLINE bool shows(Mask, Index, Index) { return true; }
INLINE bool shows(Matrix<flag> mask, Index query, Index key) { return mask(query, key) != 0; }

INLINE Value biased(Value score, NoMask, Index, Index) { return score; }
INLINE Value biased(Value score, Matrix<flag>, Index, Index) { return score; }
template <class Element> INLINE Value biased(Value score, Matrix<Element> mask, Index query, Index key) {
    return score + mask(query, key);
}

// A hidden key is marked by the weight -0.0, which no exponential gives.
INLINE bool is_hidden_weight(Value weight) { return weight == 0 && signbit(weight); }

INLINE Value warp_max(Value x) {
#pragma unroll
    for (int distance = WARP / 2; distance > 0; distance /= 2) x = fmax(x, shuffle_xor(x, distance));
    return x;
}

// The online softmax of one query: its running sums, with the weights taken relative to the maximum score so far.
template <int SLOTS> struct OnlineSoftmax {
    Value max_score = hidden(), total = 0, weighted[SLOTS] = {};

    INLINE Value weight(Value score) const { return exp(score - (max_score == hidden() ? 0 : max_score)); }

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

// A query that sees no key gives zeros.
INLINE Value normalized(Value weighted, Value total) { return total == 0 ? 0 : weighted / total; }

// A block takes a tile of 32 queries through tiles of 32 keys. Each warp has `OWN` of the queries. Its lanes stand for
// keys while it computes scores, and for features while it accumulates values.
template <int THREADS, int SLOTS, class Kernel> INLINE void attend_tiles(const Kernel& kernel, Split) {
    constexpr int OWN = WARP / (THREADS / WARP), FEATURES = SLOTS * WARP;
    __shared__ struct alignas(16) {
        Value queries[WARP][WARP + 4];  // [step][query]
        Value weights[WARP][WARP + 4];  // [key][query]
        Value keys[WARP][WARP + 1];     // [step][key]
        Value values[WARP][FEATURES];   // [key][feature], and at the end [query][feature]
    } shared;
    MixedRadix<unsigned> tile = {blockIdx.x};
    const Index first_feature = tile.take(groups_of(FEATURES, kernel.features())) * FEATURES;
    const Index first_query = tile.take(groups_of(WARP, kernel.queries())) * WARP, batch = tile.rest;
    const auto queries = kernel.query(batch);
    const auto keys = kernel.key(batch);
    const auto values = kernel.value(batch);
    const auto mask = kernel.mask(batch);
    const int lane = lane_index(), own = warp_index() * OWN;
    const auto query_at = [&](int i) { return min_index(first_query + i, kernel.queries() - 1); };
    const Index seen = kernel.seen_by(query_at(WARP - 1));

    OnlineSoftmax<SLOTS> softmax[OWN];
    for (Index first_key = 0; first_key < seen; first_key += WARP) {
        const auto key_at = [&](int i) { return min_index(first_key + i, seen - 1); };
        const auto keys_here = [&](int i) -> int {
            return min_index(WARP, maximum<Index>(kernel.seen_by(query_at(i)) - first_key, 0));
        };
        Value scores[OWN] = {};
        for (Index first_step = 0; first_step < kernel.depth(); first_step += WARP) {
            const Index step = first_step + lane;
#pragma unroll
            for (int i = 0; i < OWN; i++) {
                shared.queries[lane][own + i] = step < kernel.depth() ? queries(query_at(own + i), step) : 0;
                shared.keys[lane][own + i] = step < kernel.depth() ? keys(key_at(own + i), step) : 0;
            }
            __syncthreads();
#pragma unroll 8
            for (int at = 0; at < WARP; at++) {
                const auto query = pack_at<OWN>(&shared.queries[at][own]);
#pragma unroll
                for (int i = 0; i < OWN; i++) scores[i] = multiply_add(query.at[i], shared.keys[at][lane], scores[i]);
            }
            __syncthreads();
        }
        bool has_non_finite = false;
#pragma unroll
        for (int i = 0; i < OWN; i++) {
            const Index query = query_at(own + i), key = key_at(lane);
            const bool is_visible = lane < keys_here(own + i) && shows(mask, query, key);
            const Value score = is_visible ? biased(scores[i] * kernel.scale(), mask, query, key) : hidden();
            softmax[i].rescale_to(warp_max(score));
            const Value weight = is_visible ? softmax[i].weight(score) : (Value)-0.0;
            softmax[i].total += weight;
            shared.weights[lane][own + i] = weight;
#pragma unroll
            for (int slot = 0; slot < SLOTS; slot++) {
                const Index feature = min_index(first_feature + slot * WARP + lane, kernel.features() - 1);
                const Value value = values(key_at(own + i), feature);
                shared.values[own + i][slot * WARP + lane] = value;
                has_non_finite |= !isfinite(value);
            }
        }
        const int count = keys_here(own + OWN - 1);
        // Zero times a NaN or an infinity is NaN, so a tile that has one must skip its hidden keys.
        if (__syncthreads_or(has_non_finite)) {
#pragma unroll 1
            for (int key = 0; key < count; key++) {
#pragma unroll
                for (int i = 0; i < OWN; i++) {
                    const Value weight = shared.weights[key][own + i];
                    if (!is_hidden_weight(weight)) softmax[i].accumulate(weight, shared.values[key]);
                }
            }
        } else {
#pragma unroll 4
            for (int key = 0; key < count; key++) {
                const auto weights = pack_at<OWN>(&shared.weights[key][own]);
#pragma unroll
                for (int i = 0; i < OWN; i++) softmax[i].accumulate(weights.at[i], shared.values[key]);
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
            shared.values[own + i][slot * WARP + lane] = normalized(softmax[i].weighted[slot], total);
        }
    }
#pragma unroll 1
    for (int i = own; i < own + OWN && first_query + i < kernel.queries(); i++) {
#pragma unroll 1
        for (int feature = lane; feature < FEATURES && first_feature + feature < kernel.features(); feature += WARP) {
            kernel.finish(batch, first_query + i, first_feature + feature, shared.values[i][feature]);
        }
    }
}

// One query's partial result over one part of the keys.
template <int FEATURES> struct Part { Value max_score, total, weighted[FEATURES]; };

template <int FEATURES> INLINE OnlineSoftmax<1> merge_parts(const Part<FEATURES>* parts, int count, int feature) {
    OnlineSoftmax<1> merged;
#pragma unroll 4
    for (int part = 0; part < count; part++) {
        const Value max_score = partial_at(&parts[part].max_score);
        merged.rescale_to(max_score);
        const Value weight = merged.weight(max_score);
        merged.total = multiply_add(weight, partial_at(&parts[part].total), merged.total);
        merged.weighted[0] = multiply_add(weight, partial_at(&parts[part].weighted[feature]), merged.weighted[0]);
    }
    return merged;
}

// Split-key attention for few queries (flash decoding). A block takes one query and `split.span` of the keys. Its warps
// take those keys in turn, a few at a time, with their lanes along the features.
template <int THREADS, int SLOTS, class Kernel> INLINE void attend_by_query(const Kernel& kernel, const Split& split) {
    constexpr int WARPS = THREADS / WARP, KEYS = 4, FEATURES = SLOTS * WARP;
    static_assert(FEATURES <= THREADS, "each thread finishes at most one feature");
    __shared__ struct { Value max_score[WARPS], totals[WARPS], weighted[WARPS][FEATURES]; } shared;
    MixedRadix<unsigned> task = {blockIdx.x};
    const Index first_feature = task.take(groups_of(FEATURES, kernel.features())) * FEATURES;
    const Index query = task.take(kernel.queries()), batch = task.rest;
    const Index begin = blockIdx.y * split.span, seen = begin + min_index(split.span, kernel.seen_by(query) - begin);
    const auto queries = kernel.query(batch);
    const auto keys = kernel.key(batch);
    const auto values = kernel.value(batch);
    const auto mask = kernel.mask(batch);
    const int lane = lane_index(), warp = warp_index();

    OnlineSoftmax<SLOTS> softmax;
    for (Index first_key = begin + warp * KEYS; first_key < seen; first_key += WARPS * KEYS) {
        const auto key_at = [&](int i) { return min_index(first_key + i, seen - 1); };
        Value scores[KEYS] = {}, max_score = hidden();
#pragma unroll 2
        for (Index step = lane; step < kernel.depth(); step += WARP) {
#pragma unroll
            for (int i = 0; i < KEYS; i++) {
                scores[i] = multiply_add(queries(query, step), keys(key_at(i), step), scores[i]);
            }
        }
        bool is_visible[KEYS];
#pragma unroll
        for (int i = 0; i < KEYS; i++) {
            const Value score = biased(warp_sum(scores[i]) * kernel.scale(), mask, query, key_at(i));
            is_visible[i] = first_key + i < seen && shows(mask, query, key_at(i));
            scores[i] = is_visible[i] ? score : hidden();
            max_score = fmax(max_score, scores[i]);
        }
        softmax.rescale_to(max_score);
#pragma unroll
        for (int i = 0; i < KEYS; i++) {
            if (!is_visible[i]) continue;
            const Value weight = softmax.weight(scores[i]);
            softmax.total += weight;
#pragma unroll
            for (int slot = 0; slot < SLOTS; slot++) {
                const Index feature = min_index(first_feature + slot * WARP + lane, kernel.features() - 1);
                softmax.weighted[slot] = multiply_add(weight, values(first_key + i, feature), softmax.weighted[slot]);
            }
        }
    }

    if (lane == 0) shared.max_score[warp] = softmax.max_score;
    __syncthreads();
    softmax.rescale_to(warp_max(shared.max_score[lane % WARPS]));
    if (lane == 0) shared.totals[warp] = softmax.total;
#pragma unroll
    for (int slot = 0; slot < SLOTS; slot++) shared.weighted[warp][slot * WARP + lane] = softmax.weighted[slot];
    __syncthreads();
    const int feature = threadIdx.x % FEATURES;
    const bool has_feature = threadIdx.x < FEATURES && first_feature + feature < kernel.features();
    Value weighted = 0, total = 0;
#pragma unroll
    for (int other = 0; other < WARPS; other++) {
        weighted += shared.weighted[other][feature];
        total += shared.totals[other];
    }
    if (split.parts > 1) {
        const auto parts = (Part<FEATURES>*)split.partials + blockIdx.x * split.parts;
        if (has_feature) parts[blockIdx.y].weighted[feature] = weighted;
        if (threadIdx.x == 0) parts[blockIdx.y].max_score = softmax.max_score, parts[blockIdx.y].total = total;
        if (!arrives_last<THREADS>(blockIdx.x, split) || !has_feature) return;
        const OnlineSoftmax<1> merged = merge_parts(parts, split.parts, feature);
        weighted = merged.weighted[0], total = merged.total;
    }
    if (has_feature) kernel.finish(batch, query, first_feature + feature, normalized(weighted, total));
}
