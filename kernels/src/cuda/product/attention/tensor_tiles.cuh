// Flash attention on tensor cores. Each warp keeps 16 rows in registers, and the block takes them through tiles of
// `TERMS` terms, of which the next is always on its way to shared memory. The weights never leave the registers.
//
// Each gradient has a launch of its own, so that every sum has one owner, and the same bits on each run.

INLINE float fast_exp(float x) {
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * 1.44269504f));
    return power;
}

// The four lanes that share a row of an accumulator combine their values.
template <class Combine> INLINE float across_row(float x, Combine combine) {
    x = combine(x, shuffle_xor(x, 1));
    return combine(x, shuffle_xor(x, 2));
}

// Starts to copy a matrix to a tile, from its row `first` on. What lies past row `end` or past its `width` is zero.
template <int THREADS, class Half, int ROWS, int COLUMNS>
INLINE void fetch(SwizzledTile<Half, ROWS, COLUMNS>& tile, Matrix<Half> matrix, Index first, Index end, Index width) {
    constexpr int CHUNKS = COLUMNS / CHUNK;
    if (matrix.column_stride == 1 && matrix.row_stride % CHUNK == 0 && width % CHUNK == 0 && (u64)matrix.start % 16 == 0) {
#pragma unroll
        for (int i = 0; i < ROWS * CHUNKS; i += THREADS) {
            const unsigned at = i + threadIdx.x % THREADS;
            const int row = at / CHUNKS, chunk = at % CHUNKS;
            const bool is_inside = first + row < end && chunk * CHUNK < width;
            const Half* from = is_inside ? matrix.at(first + row, chunk * CHUNK) : matrix.start;
            if (at < ROWS * CHUNKS) copy_chunk_async(tile.chunk(row, chunk), from, is_inside);
        }
        return;
    }
#pragma unroll 2
    for (unsigned at = threadIdx.x; at < ROWS * COLUMNS; at += THREADS) {
        const int row = at / COLUMNS, column = at % COLUMNS;
        tile(row, column) = first + row < end && column < width ? *matrix.at(first + row, column) : Half{};
    }
}

template <int THREADS, class Half, int ROWS, int COLUMNS> INLINE void zero_non_finite(SwizzledTile<Half, ROWS, COLUMNS>& tile) {
#pragma unroll 1
    for (unsigned at = threadIdx.x; at < ROWS * COLUMNS; at += THREADS) {
        Half& element = tile(at / COLUMNS, at % COLUMNS);
        if (!isfinite(widen(element))) element = {};
    }
    __syncthreads();
}

// A warp's 16 rows of an operand.
template <class Half, int WIDTH> struct WarpRows {
    Fragment fragments[WIDTH / 16];

    template <class Tile> INLINE void load(Tile& tile) {
#pragma unroll
        for (int i = 0; i < WIDTH / 16; i++) fragments[i] = load_fragment<true, true>(tile, warp_index() * 16, i * 16);
    }

    template <int TERMS> INLINE void dot(SwizzledTile<Half, TERMS, WIDTH>& terms, Accumulator (&sums)[TERMS / 16]) const {
#pragma unroll
        for (int i = 0; i < WIDTH / 16; i++) {
#pragma unroll
            for (int j = 0; j < TERMS / 16; j++) {
                multiply_fragments<Half>(sums[j], fragments[i], load_fragment<false, true>(terms, j * 16, i * 16));
            }
        }
    }
};

// A lane's pairs in a tile of weights are numbered as its accumulators' elements are.
INLINE int row_of(int pair) { return Accumulator::row(pair % 8); }
INLINE int term_of(int pair) { return pair / 8 * 16 + Accumulator::column(pair % 8); }

// A bit for each of the lane's pairs that dropout keeps. The lanes share out runs of keys, since a counter gives four.
template <int TERMS, class Dropout> INLINE unsigned kept_pairs(const Dropout& dropout, Index first_row, Index first_term) {
    const int lane = lane_index();
    unsigned own = 0, pairs = 0;
    if (!IS_BY_KEY) own = dropout.kept(first_row + lane % 16, first_term + lane / 16 * (TERMS / 2), TERMS / 2);
#pragma unroll 1
    for (int i = 0; IS_BY_KEY && lane < TERMS / 2 && i < 2; i++) own |= dropout.kept(first_term + 2 * lane + i, first_row, 16) << 16 * i;
#pragma unroll
    for (int pair = 0; pair < TERMS / 2; pair += 2) {
        const int row = row_of(pair), term = term_of(pair);
        const unsigned bits = __shfl_sync(ALL_LANES, own, IS_BY_KEY ? term / 2 : row + term / (TERMS / 2) * 16);
        pairs |= (IS_BY_KEY ? bits >> row & 1 | bits >> (row + 15) & 2 : bits >> term % (TERMS / 2) & 3) << pair;
    }
    return pairs;
}

// `DEPTH` and `FEATURES` are padded to multiples of 16. Values wider than `FEATURES` take more blocks.
template <int THREADS, class Half, int DEPTH, int FEATURES, int TERMS, int BYTES, int POINTS, class Kernel>
INLINE void attend_on_tensor_cores(const Kernel& kernel) {
    constexpr int ROWS = THREADS / WARP * 16, COLUMNS = IS_STATISTICS ? 16 : HAS_SLOPES ? DEPTH : FEATURES, PAIRS = TERMS / 2;
    struct Stage {
        SwizzledTile<Half, TERMS, DEPTH> factors;
        SwizzledTile<Half, TERMS, FEATURES> features;
        float max_score[TERMS], normalizer[TERMS], delta[TERMS];
    };
    union Shared {
        struct { SwizzledTile<Half, ROWS, DEPTH> factors; SwizzledTile<Half, ROWS, FEATURES> features; } rows;
        Stage stages[2];
        TileOfSums<ROWS, (COLUMNS + 31) / 32 * 32> sums;
    };
    Shared& shared = dynamic_shared_as<Shared, BYTES>();
    MixedRadix<unsigned> tile = {blockIdx.x};
    const Index first_column = tile.take(groups_of(COLUMNS, kernel.columns())) * COLUMNS;
    // Under a causal mask the first keys and the last queries have the most terms, so they start first.
    const Index tiles = groups_of(ROWS, kernel.rows()), order = tile.take(tiles), batch = tile.rest;
    const Index first_row = (IS_BY_KEY ? order : tiles - 1 - order) * ROWS, own_row = first_row + warp_index() * 16;
    const auto clamped = [&](Index row) { return min_index(row, kernel.rows() - 1); };
    const Index begin = kernel.begin(first_row), end = kernel.end(clamped(first_row + ROWS - 1));
    const auto mask = kernel.mask(batch);

    WarpRows<Half, DEPTH> row_factors;
    WarpRows<Half, FEATURES> row_features;
    fetch<THREADS>(shared.rows.factors, kernel.row_factors(batch), first_row, kernel.rows(), kernel.depth());
    if constexpr (HAS_SLOPES) fetch<THREADS>(shared.rows.features, kernel.row_features(batch), first_row, kernel.rows(), kernel.features());
    commit_copies();
    Statistics of_rows[2] = {};
    if constexpr (MIXES_KEYS) {
        for (int i = 0; i < 2; i++) of_rows[i] = statistics_of(kernel, batch, clamped(own_row + row_of(2 * i)));
    }
    await_copies<0>();
    row_factors.load(shared.rows.factors);
    if constexpr (HAS_SLOPES) row_features.load(shared.rows.features);

    const auto fetch_terms = [&](Stage& stage, Index first) {
        auto features = kernel.term_features(batch);
        features.start = features.at(0, first_column);
        fetch<THREADS>(stage.factors, kernel.term_factors(batch), first, end, kernel.depth());
        if (!IS_STATISTICS) fetch<THREADS>(stage.features, features, first, end, kernel.features() - first_column);
        if constexpr (IS_BY_KEY) {
            const Index query = min_index(first + (int)threadIdx.x, end - 1);
            if (threadIdx.x >= TERMS) return;
            copy_async(&stage.max_score[threadIdx.x], kernel.max_score(batch).at(query, 0));
            copy_async(&stage.normalizer[threadIdx.x], kernel.normalizer(batch).at(query, 0));
            if (HAS_SLOPES) copy_async(&stage.delta[threadIdx.x], kernel.delta(batch).at(query, 0));
        }
    };

    Accumulator sums[COLUMNS / 16];
    float max_scores[2], totals[2];
    const auto add_terms = [&](Stage& stage, auto& mixed, Index first) {
        const auto row_at = [&](int pair) { return clamped(own_row + row_of(pair)); };
        const auto term_at = [&](int pair) { return min_index(first + term_of(pair), end - 1); };
        const bool hides = HAS_BOOL_MASK || first < kernel.begin(clamped(own_row + 15)) || first + TERMS > kernel.end(clamped(own_row));
        unsigned visible = 0, kept = 0;
        if (hides) {
#pragma unroll
            for (int pair = 0; pair < PAIRS; pair++) {
                const Index row = row_at(pair), term = first + term_of(pair);
                visible |= (unsigned)((kernel.begin(row) <= term) & (term < kernel.end(row)) & shows(mask, row, term_at(pair))) << pair;
            }
            if (!__any_sync(ALL_LANES, visible)) return;
        }
        float gain = 1;
        if constexpr (HAS_DROPOUT) {
            kept = kept_pairs<TERMS>(kernel.dropout(batch), own_row, first);
            gain = kernel.dropout(batch).gain();
        }
        Accumulator weights[TERMS / 16] = {}, products[TERMS / 16] = {};
        row_factors.dot(stage.factors, weights);
        if constexpr (HAS_SLOPES) row_features.dot(stage.features, products);
        const auto each_pair = [&](auto change) {
#pragma unroll
            for (int pair = 0; pair < PAIRS; pair++) change(weights[pair / 8].at[pair % 8], pair, pair / 2 % 2);
        };
        const auto factor = [&](int pair) { return !HAS_DROPOUT || kept >> pair & 1 ? gain : 0; };
        each_pair([&](float& x, int pair, int) { x = biased(x * kernel.scale(), mask, row_at(pair), term_at(pair)); });
        if (hides) each_pair([&](float& x, int pair, int) { x = visible >> pair & 1 ? x : hidden(); });
        if constexpr (IS_GRADIENT) {
            each_pair([&](float& x, int pair, int half) {
                const int term = term_of(pair);
                const Statistics of_query = !IS_BY_KEY ? of_rows[half]
                    : Statistics{stage.max_score[term], stage.normalizer[term], HAS_SLOPES ? stage.delta[term] : 0};
                x = gradient_weight(x, products[pair / 8].at[pair % 8], factor(pair), of_query, fast_exp);
            });
        } else {
            float greatest[2] = {max_scores[0], max_scores[1]}, shrink[2];
            each_pair([&](float& x, int, int half) { greatest[half] = fmaxf(greatest[half], x); });
#pragma unroll
            for (int half = 0; half < 2; half++) {
                greatest[half] = across_row(greatest[half], [](float a, float b) { return fmaxf(a, b); });
                shrink[half] = fast_exp(max_scores[half] - base_of(greatest[half]));
                max_scores[half] = greatest[half];
                totals[half] *= shrink[half];
            }
            each_pair([&](float& x, int pair, int half) {
                x = fast_exp(x - base_of(greatest[half]));
                totals[half] += x;
                x *= factor(pair);
            });
            if (IS_STATISTICS) return;
#pragma unroll
            for (int i = 0; i < COLUMNS / 2; i++) sums[i / 8].at[i % 8] *= shrink[i / 2 % 2];
        }
#pragma unroll
        for (int i = 0; i < TERMS / 16; i++) {
            const Fragment left = as_left_operand<Half>(weights[i]);
#pragma unroll
            for (int j = 0; j < COLUMNS / 16; j++) multiply_fragments<Half>(sums[j], left, load_fragment<false, false>(mixed, j * 16, i * 16));
        }
    };

    // Zero times a NaN or an infinity is NaN. So if the sums are not finite, a second attempt leaves such elements out.
    constexpr bool MAY_RETRY = MIXES_KEYS || (HIDES_KEYS && !IS_GRADIENT && !IS_STATISTICS);
    bool is_retry = false;
#pragma unroll 1
    for (;; is_retry = true) {
#pragma unroll
        for (Accumulator& sum : sums) sum = {};
        max_scores[0] = max_scores[1] = hidden(), totals[0] = totals[1] = 0;
#pragma unroll 1
        for (Index next = begin, buffer = 0; next - TERMS < end; next += TERMS, buffer ^= 1) {
            await_copies<0>();
            if (next < end) fetch_terms(shared.stages[buffer], next);
            commit_copies();
            if (next == begin) continue;
            Stage& stage = shared.stages[buffer ^ 1];
            auto& mixed = [&]() -> auto& { if constexpr (HAS_SLOPES) return stage.factors; else return stage.features; }();
            if (MAY_RETRY && is_retry) zero_non_finite<THREADS>(mixed);
            add_terms(stage, mixed, next - TERMS);
        }
        for (float& total : totals) total = across_row(total, [](float a, float b) { return a + b; });
        bool is_spoiled = false;
#pragma unroll
        for (int i = 0; MAY_RETRY && i < COLUMNS / 2; i++) is_spoiled |= !isfinite(sums[i / 8].at[i % 8]) & isfinite(totals[i / 2 % 2]);
        if (!__syncthreads_or(is_spoiled) || is_retry) break;
    }

    const float scales[2] = {normalized(1, totals[0]), normalized(1, totals[1])};
#pragma unroll
    for (int i = 0; i < COLUMNS / 2; i++) {
        float& sum = sums[i / 8].at[i % 8];
        if (IS_STATISTICS) sum = i % 2 ? scales[i / 2 % 2] : base_of(max_scores[i / 2 % 2]);
        else sum *= HAS_SLOPES ? kernel.scale() : IS_GRADIENT ? 1 : scales[i / 2 % 2];
    }
#pragma unroll
    for (int j = 0; j < COLUMNS / 16; j++) store_sums(shared.sums, warp_index() * 16, j * 16, sums[j]);
    __syncthreads();
    const Index rows = kernel.rows() - first_row, columns = min_index(kernel.columns() - first_column, COLUMNS);
    if (MAY_RETRY && !IS_GRADIENT && is_retry) {
        // What was left out still reaches the queries that see it.
        shared.sums.template each_pack<THREADS, 1>(rows, columns, [&](int row, int column, auto) {
#pragma unroll 1
            for (Index term = 0; term < kernel.end(first_row + row); term++) {
                const float value = kernel.mixed(batch)(term, first_column + column);
                if (!isfinite(value) && shows(mask, first_row + row, term)) shared.sums(row, column) += value;
            }
        });
        __syncthreads();
    }
    shared.sums.template each_pack<THREADS, POINTS>(rows, columns, [&](int row, int column, auto results) {
        kernel.finish(batch, first_row + row, first_column + column, results);
    });
}
