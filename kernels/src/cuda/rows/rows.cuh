// A row kernel: a team of threads passes along each row, once for each reduction that needs an earlier one.

// A reducer accumulates one thread's points, and is then merged with other threads' reducers in a fixed order. This one
// is a compensated sum.
template <class T> struct Sum {
    T sum, compensation;
    INLINE void take(T x, Index) {
        // Knuth's TwoSum gives the exact rounding error, whichever term is larger. So two terms sum as `+` does.
        const T next = sum + x, taken = next - sum;
        compensation += (sum - (next - taken)) + (x - taken);
        sum = next;
    }
    // The compensation is meaningless once the sum has overflowed.
    INLINE T result() const { return isfinite(compensation) ? sum + compensation : sum; }
    INLINE void merge(Sum other) { *this = {result() + other.result(), 0}; }
    INLINE Sum from_lane(int distance, unsigned lanes) const { return {shuffle_xor(result(), distance, lanes), 0}; }
};

template <class T, T (*combine)(T, T)> struct Fold {
    T value;
    INLINE void take(T x, Index) { value = combine(value, x); }
    INLINE T result() const { return value; }
    INLINE void merge(Fold other) { take(other.value, 0); }
    INLINE Fold from_lane(int distance, unsigned lanes) const { return {shuffle_xor(value, distance, lanes)}; }
};

// A product of floats accumulates in doubles. In floats, the rounding errors of many factors near 1 would all have the
// same sign.
struct FloatProduct {
    Extended product;
    INLINE void take(Extended x, Index) { product = multiply(product, x); }
    INLINE double result() const { return product.to_double(); }
    INLINE void merge(FloatProduct other) { take(other.product, 0); }
    INLINE FloatProduct from_lane(int distance, unsigned lanes) const {
        return {shuffle_xor(product, distance, lanes)};
    }
};

template <class T, bool GREATEST> struct Search {
    T best;
    Index position;
    static INLINE bool beats(T a, T b) { return (GREATEST ? a > b : a < b) || (a != a && b == b); }
    INLINE void take(T x, Index at) {
        if (beats(x, best)) *this = {x, at};
    }
    INLINE i64 result() const { return position; }
    INLINE void merge(Search other) {
        if (beats(other.best, best) || (!beats(best, other.best) && other.position < position)) *this = other;
    }
    INLINE Search from_lane(int distance, unsigned lanes) const {
        return {shuffle_xor(best, distance, lanes), shuffle_xor(position, distance, lanes)};
    }
};

// The threads that have a row to themselves: `WIDTH` lanes of a warp, or the whole block, of up to `WIDTH` threads.
template <int WIDTH> struct Team {
    static constexpr int LANES = WIDTH < WARP ? WIDTH : WARP;
    Index row;
    bool is_idle;

    static INLINE int width() { return WIDTH > WARP ? blockDim.x : WIDTH; }
    static INLINE int member() { return WIDTH > WARP ? threadIdx.x : threadIdx.x % WIDTH; }
    static INLINE unsigned lanes() { return ALL_LANES >> (WARP - LANES) << (lane_index() & -LANES); }
    INLINE Index first() const { return member(); }
    INLINE Index stride() const { return width(); }
    INLINE bool makes(int pass) const { return true; }
    INLINE bool stops_after(int pass) const { return false; }

    static INLINE void barrier() {
        if (WIDTH > WARP) __syncthreads();
        else if (WIDTH > 1) __syncwarp(lanes());
    }

    // Gives every member the whole team's result.
    template <class Reducer> INLINE void combine(Reducer& reducer, int pass, int slot) const {
#pragma unroll
        for (int distance = LANES / 2; distance > 0; distance /= 2) reducer.merge(reducer.from_lane(distance, lanes()));
        if constexpr (WIDTH > WARP) {
            __shared__ Reducer of_warp[WIDTH / WARP];
            if (lane_index() == 0) of_warp[warp_index()] = reducer;
            __syncthreads();
            reducer = of_warp[0];
#pragma unroll 1
            for (int warp = 1; warp < width() / WARP; warp++) reducer.merge(of_warp[warp]);
            __syncthreads();
        }
    }
};

// One of the teams that share a row. A launch makes one pass, and reads the earlier passes' partial results.
template <int WIDTH, int SLOT_BYTES> struct SplitTeam : Team<WIDTH> {
    Index part, rows;
    Split split;

    INLINE Index first() const { return part * WIDTH + this->member(); }
    INLINE Index stride() const { return split.parts * WIDTH; }
    INLINE bool makes(int pass) const { return pass == split.stage; }
    INLINE bool stops_after(int pass) const { return makes(pass); }

    template <class Reducer> INLINE void combine(Reducer& reducer, int pass, int slot) const {
        static_assert(sizeof(Reducer) <= SLOT_BYTES, "a reducer fits its slot");
        const auto partial = [&](Index of_part) {
            return (Reducer*)(split.partials + ((slot * split.parts + of_part) * rows + this->row) * SLOT_BYTES);
        };
        if (!makes(pass)) {
            for (Index other = this->member(); other < split.parts; other += WIDTH) reducer.merge(*partial(other));
        }
        Team<WIDTH>::combine(reducer, pass, slot);
        if (makes(pass) && this->member() == 0) *partial(part) = reducer;
    }
};

template <int THREADS, int WIDTH> INLINE Index team_index() {
    if constexpr (WIDTH > WARP) return blockIdx.x;
    else return (Index)blockIdx.x * (THREADS / WIDTH) + (int)threadIdx.x / WIDTH;
}

// Gives each team a whole row. `split.span` is the number of rows that the grid covers.
template <int THREADS, int WIDTH> INLINE Team<WIDTH> whole_row(const Split& split) {
    const Index row = team_index<THREADS, WIDTH>();
    return {row, row >= (Index)split.span};
}

// The launch makes pass `split.stage`, over the first `split.span` parts of each row.
template <int THREADS, int WIDTH, int SLOT_BYTES>
INLINE SplitTeam<WIDTH, SLOT_BYTES> part_of_row(Index rows, const Split& split) {
    MixedRadix<unsigned> team = {(unsigned)team_index<THREADS, WIDTH>()};
    const Index row = team.take(rows), part = team.rest;
    return {{row, part >= split.span}, part, rows, split};
}
