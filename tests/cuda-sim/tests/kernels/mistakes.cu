// Kernels that are right or wrong according to their arguments.

extern "C" __global__ void fill(float* out, float value, int first, int step) {
    out[first + (int)(blockIdx.x * blockDim.x + threadIdx.x) * step] = value;
}

extern "C" __global__ void gather(float* out, const float* in, int step) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    out[i] = in[i * step];
}

extern "C" __global__ void copy_four(float4* out, const float* in, int offset) { *out = *(const float4*)(in + offset); }

// Each thread takes the value of thread `threadIdx.x ^ partner`. `sync` is 0 for none, 1 for the warp, 2 for the block.
__device__ void trade(float* out, float* board, int partner, int sync) {
    board[threadIdx.x] = threadIdx.x;
    if (sync == 1) __syncwarp();
    if (sync == 2) __syncthreads();
    out[threadIdx.x] = board[threadIdx.x ^ partner];
}

extern "C" __global__ void trade_shared(float* out, int partner, int sync) {
    __shared__ float board[64];
    trade(out, board, partner, sync);
}

extern "C" __global__ void trade_dynamic(float* out) {
    extern __shared__ float board[];
    trade(out, board, 1, 2);
}

extern "C" __global__ void trade_global(float* out, float* board, int partner, int sync) { trade(out, board, partner, sync); }

// All threads read one cell, which the last of them then overwrites.
extern "C" __global__ void reuse_cell(float* out, int sync) {
    __shared__ float cell;
    for (int round = 0; round < 2; round++) {
        if (threadIdx.x == blockDim.x - 1) cell = round;
        __syncthreads();
        out[threadIdx.x] = cell;
        if (sync) __syncthreads();
    }
}

// With a shift, each block reads what the next one writes later.
extern "C" __global__ void shift_in_place(float* values, int shift) { values[blockIdx.x] = values[blockIdx.x + shift] + 1; }

extern "C" __global__ void number_blocks(char* out, int step) { out[blockIdx.x * step] = blockIdx.x; }

// The second block to arrive reads what the first wrote. Bit 0 of `fences` is the writer's, and bit 1 the reader's.
extern "C" __global__ void hand_over(int* values, unsigned* arrivals, int fences) {
    values[blockIdx.x] = blockIdx.x;
    if (fences & 1) __threadfence();
    if (atomicInc(arrivals, 1) == 0) return;
    if (fences & 2) __threadfence();
    values[2] = values[blockIdx.x ^ 1];
}

// One thread sets a cell, with a plain store or with an atomic, and thread 32 watches it with a volatile load.
extern "C" __global__ void watch(unsigned* out, unsigned* global_cell, int setter, int is_plain) {
    __shared__ unsigned shared_cell;
    unsigned* cell = global_cell ? global_cell : &shared_cell;
    int thread = blockIdx.x * blockDim.x + threadIdx.x;
    if (thread == setter) {
        if (is_plain) *cell = 1;
        else atomicInc(cell, 99);
    }
    if (thread == 32) *out = *(volatile unsigned*)cell;
}

// The thread that clears the counter is also the first to add to it.
extern "C" __global__ void clear_then_count(unsigned* global_counter, int sync) {
    __shared__ unsigned shared_counter;
    unsigned* counter = global_counter ? global_counter : &shared_counter;
    if (threadIdx.x == 0 && blockIdx.x == 0) *counter = 0;
    if (sync) __syncthreads();
    atomicInc(counter, 99);
}

// Thread 0 reads 16 bytes at once, and then thread 32 writes one byte.
extern "C" __global__ void narrow_after_wide(uint4* out, int index) {
    __shared__ uint4 cells[2];
    if (threadIdx.x < 2) cells[threadIdx.x] = *out;
    __syncthreads();
    if (threadIdx.x == 0) *out = cells[0];
    if (threadIdx.x == 32) asm volatile("st.u8 [%0], %1;" ::"l"((char*)cells + index), "r"(index) : "memory");
}

extern "C" __global__ void reread(float* out, int cached) {
    out[threadIdx.x] = 1;
    __syncthreads();
    float value;
    if (cached) asm volatile("ld.global.nc.f32 %0, [%1];" : "=f"(value) : "l"(out));
    else value = out[0];
    out[32 + threadIdx.x] = value;
}

extern "C" __global__ void local_array(float* out, int count, int index) {
    float values[8];
    for (int i = 0; i < count; i++) values[i] = i;
    *out = values[index];
}

extern "C" __global__ void split_barrier(float* out, int split) {
    if (threadIdx.x < split) __syncthreads();
    else out[threadIdx.x] = __syncthreads_count(1);
}

extern "C" __global__ void half_shuffle(float* out, unsigned members) {
    if (threadIdx.x < 16) out[threadIdx.x] = __shfl_xor_sync(members, threadIdx.x, 1);
    __syncthreads();
}

extern "C" __global__ void shuffle_by_halves(float* out, unsigned low_members) {
    out[threadIdx.x] = __shfl_xor_sync(threadIdx.x < 16 ? low_members : 0xffff0000, threadIdx.x, 1);
}

extern "C" __global__ void __launch_bounds__(128) bounded(float* out) { out[threadIdx.x] = 0; }

extern "C" __global__ void known(unsigned* out) { asm("popc.b32 %0, %1;" : "=r"(*out) : "r"(*out)); }
extern "C" __global__ void unknown(unsigned* out) { asm("vabsdiff4.u32.u32.u32 %0, %1, %1, %1;" : "=r"(*out) : "r"(*out)); }
extern "C" __global__ void unknown_modifier(unsigned* out) { asm("add.sat.s32 %0, %1, %1;" : "=r"(*out) : "r"(*out)); }
