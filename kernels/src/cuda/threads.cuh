// What the threads of any kernel need: their indices, warp shuffles, and a way to report a failed check.

// The first failed check, in host memory.
struct Fault {
    unsigned claimed;
    i64 check, details[2];
};

INLINE void report(Fault* fault, i64 check, i64 first_detail, i64 second_detail) {
    // Every point may fail, so a plain read comes first. It crosses the bus far faster than an atomic does.
    if (*(volatile unsigned*)&fault->claimed != 0 || atomicCAS(&fault->claimed, 0u, 1u) != 0) return;
    fault->check = check;
    fault->details[0] = first_detail;
    fault->details[1] = second_detail;
}

// How a launch is split into parts, whose partial results go to scratch memory. Each template says what the numbers
// mean.
struct Split {
    char* partials;
    i64 parts, span, stage;
};

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffff;

template <int THREADS> INLINE Index thread_index() { return (Index)blockIdx.x * THREADS + (int)threadIdx.x; }
INLINE int lane_index() { return threadIdx.x % WARP; }
INLINE int warp_index() { return threadIdx.x / WARP; }
INLINE Index min_index(Index a, Index b) { return a < b ? a : b; }
INLINE Index groups_of(Index size, Index count) { return (Unsigned)(count + size - 1) / (Unsigned)size; }

// Decomposes a flat position into one position for each axis, innermost first.
template <class T> struct MixedRadix {
    T rest;
    INLINE Index take(Index count) {
        const T digit = rest % (T)count;
        rest /= (T)count;
        return digit;
    }
};

// The `x` of the lane whose index differs from this one's in the bit `distance`.
template <class T> INLINE T shuffle_xor(T x, int distance, unsigned lanes = ALL_LANES) {
    return __shfl_xor_sync(lanes, x, distance);
}

template <class T> INLINE T warp_sum(T x) {
#pragma unroll
    for (int distance = WARP / 2; distance > 0; distance /= 2) x = add(x, shuffle_xor(x, distance));
    return x;
}

extern __shared__ uint4 dynamic_shared[];

template <class Shared, int BYTES> INLINE Shared& dynamic_shared_as() {
    static_assert(sizeof(Shared) <= BYTES, "the launch asks for enough shared memory");
    return *(Shared*)dynamic_shared;
}
