// The last team to finish its part of a task adds up all the parts, which saves a second launch. It adds them in a
// fixed order, so the result does not depend on which team is last.

// Counts the finished parts of each task. The last part resets the count to 0, which is safe because kernels run one
// after another.
__device__ unsigned arrivals[MAX_SPLIT_TASKS];

// Every member of a team, which is a warp or the block, calls this once it has written its partial results.
template <int WIDTH> INLINE bool arrives_last(Index task, const Split& split) {
    const unsigned others = split.parts - 1;
    __threadfence();
    if (WIDTH == WARP) __syncwarp();
    else __syncthreads();
    bool is_last = false;
    if (threadIdx.x % WIDTH == 0) {
        is_last = atomicInc(&arrivals[task], others) == others;
        __threadfence();
    }
    if (WIDTH > WARP) return __syncthreads_or(is_last);
    __syncwarp();
    return __any_sync(ALL_LANES, is_last);
}

// Reads a partial result. Another multiprocessor wrote it, so the load bypasses this one's L1 cache.
template <class T> INLINE T partial_at(const T* address) { return __ldcg(address); }
