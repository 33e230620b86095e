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
    const Index query = task.take(kernel.rows()), batch = task.rest;
    const Index begin = blockIdx.y * split.span, seen = begin + min_index(split.span, kernel.end(query) - begin);
    const auto queries = kernel.row_factors(batch);
    const auto keys = kernel.term_factors(batch);
    const auto values = kernel.term_features(batch);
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
    if (has_feature) kernel.finish(batch, query, first_feature + feature, Pack<Value, 1>{{normalized(weighted, total)}});
}
