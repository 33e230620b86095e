// Kernels for mma, ldmatrix and cp.async. Some are right or wrong according to their arguments.

__device__ unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }
__device__ void commit() { asm volatile("cp.async.commit_group;"); }
template <int LEFT> __device__ void wait() { asm volatile("cp.async.wait_group %0;" ::"n"(LEFT) : "memory"); }

template <int SIZE> __device__ void copy(void* to, const void* from, int source_size = SIZE) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(shared_address(to)), "l"(from), "n"(SIZE), "r"(source_size) : "memory");
}

__device__ unsigned load_matrix(const void* row) {
    unsigned pair;
    asm volatile("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%1];" : "=r"(pair) : "r"(shared_address(row)) : "memory");
    return pair;
}

// d = a b + c, with b stored transposed. Lanes from `present` on leave early.
#define PRODUCT(type) \
    extern "C" __global__ void product_##type(float2* d, const unsigned* a, const unsigned* b, const float2* c, int present) { \
        if (threadIdx.x >= present) return; \
        int g = threadIdx.x / 4, t = threadIdx.x % 4; \
        float2 top = c[g * 4 + t], bottom = c[(g + 8) * 4 + t]; \
        asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." #type "." #type ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
            : "+f"(top.x), "+f"(top.y), "+f"(bottom.x), "+f"(bottom.y) \
            : "r"(a[g * 8 + t]), "r"(a[(g + 8) * 8 + t]), "r"(a[g * 8 + t + 4]), "r"(a[(g + 8) * 8 + t + 4]), "r"(b[g * 8 + t]), "r"(b[g * 8 + t + 4])); \
        d[g * 4 + t] = top, d[(g + 8) * 4 + t] = bottom; \
    }
PRODUCT(f16)
PRODUCT(bf16)

// Lane i names row `rows[i]` of a table of 64. `out` gets a row for each register.
#define LOAD(name, modifiers, registers) \
    extern "C" __global__ void name(unsigned* out, const uint4* table, const int* rows) { \
        __shared__ uint4 tile[64]; \
        for (int at = threadIdx.x; at < 64; at += 32) tile[at] = table[at]; \
        __syncwarp(); \
        unsigned r[4]; \
        asm volatile("ldmatrix.sync.aligned.m8n8." modifiers ".shared.b16 {" registers "}, [%4];" \
            : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(shared_address(tile + rows[threadIdx.x])) : "memory"); \
        for (int i = 0; i < modifiers[1] - '0'; i++) out[i * 32 + threadIdx.x] = r[i]; \
    }
LOAD(load_1, "x1", "%0")
LOAD(load_2, "x2", "%0, %1")
LOAD(load_4, "x4", "%0, %1, %2, %3")
LOAD(load_1_transposed, "x1.trans", "%0")
LOAD(load_2_transposed, "x2.trans", "%0, %1")
LOAD(load_4_transposed, "x4.trans", "%0, %1, %2, %3")

// `sync` is 0 for none, 1 for a __syncwarp before the load, 2 for one after it, and 3 for both.
extern "C" __global__ void load_between_stores(unsigned* out, int offset, int present, int sync) {
    __shared__ __align__(16) unsigned tile[40];
    tile[threadIdx.x] = threadIdx.x;
    if (sync & 1) __syncwarp();
    if (threadIdx.x < present) out[threadIdx.x] = load_matrix(tile + threadIdx.x % 8 * 4 + offset);
    if (sync & 2) __syncwarp();
    if (threadIdx.x == 0) tile[0] = 0;
    __syncthreads();
}

// Lane i copies `sizes[i]` bytes from `in + starts[i]`.
#define COPY(size) \
    extern "C" __global__ void copy_##size(char* out, const char* in, const int* starts, const int* sizes) { \
        __shared__ __align__(16) char tile[32][size]; \
        copy<size>(tile[threadIdx.x], in + starts[threadIdx.x], sizes[threadIdx.x]); \
        asm volatile("cp.async.wait_all;" ::: "memory"); \
        for (int i = 0; i < size; i++) out[threadIdx.x * size + i] = tile[threadIdx.x][i]; \
    }
COPY(4)
COPY(8)
COPY(16)

// The odd lanes ignore their source. The second copy has no operand for that.
extern "C" __global__ void copy_unless_odd(uint4* out, const uint4* in) {
    extern __shared__ uint4 tiles[];
    unsigned to = shared_address(tiles + threadIdx.x);
    asm volatile("{ .reg .pred odd; setp.ne.u32 odd, %2, 0; cp.async.cg.shared.global.L2::128B [%0], [%1], 16, odd; }"
        ::"r"(to), "l"(in + threadIdx.x), "r"(threadIdx.x % 2) : "memory");
    asm volatile("cp.async.cg.shared.global [%0 + 512], [%1], 16;" ::"r"(to), "l"(in + threadIdx.x) : "memory");
    commit();
    wait<0>();
    for (int i = 0; i < 2; i++) out[i * 32 + threadIdx.x] = *(uint4*)__cvta_shared_to_generic(to + i * 512);
}

// Three copies. All threads commit the first, the first `committers` commit the second, and none the third.
// The wait leaves one group. `barrier` is 0 for none, 1 for before the wait, and 2 for after it.
extern "C" __global__ void read_stage(int* out, const int* in, int stage, int committers, int partner, int barrier) {
    __shared__ int stages[3][64];
    copy<4>(&stages[0][threadIdx.x], in);
    commit();
    copy<4>(&stages[1][threadIdx.x], in);
    if (threadIdx.x < committers) commit();
    copy<4>(&stages[2][threadIdx.x], in);
    if (barrier == 1) __syncthreads();
    wait<1>();
    if (barrier == 2) __syncthreads();
    out[threadIdx.x] = stages[stage][threadIdx.x ^ partner];
    asm volatile("cp.async.wait_all;" ::: "memory");
}

extern "C" __global__ void read_uncommitted(int* out, const int* in, int commits) {
    __shared__ int cell;
    copy<4>(&cell, in);
    if (commits) commit();
    wait<0>();
    *out = cell;
}

// Two warps refill one tile, which both of them read.
extern "C" __global__ void refill(unsigned* out, const uint4* in, int waits, int syncs) {
    __shared__ uint4 tile[64];
    for (int round = 0; round < 2; round++) {
        copy<16>(tile + threadIdx.x, in + threadIdx.x);
        commit();
        if (!waits) continue;
        wait<0>();
        __syncthreads();
        out[threadIdx.x] = load_matrix(tile + threadIdx.x % 8 + 32);
        if (syncs) __syncthreads();
    }
}

// The copy's source is what another warp has just written.
extern "C" __global__ void copy_fresh(int* values, int syncs) {
    __shared__ int tile[64];
    values[threadIdx.x] = 1;
    if (syncs) __syncthreads();
    copy<4>(tile + threadIdx.x, values + (threadIdx.x ^ 32));
    commit();
    wait<0>();
}

extern "C" __global__ void copy_apart(const uint4* in, int step) {
    extern __shared__ uint4 tiles[];
    copy<16>(tiles + threadIdx.x * step, in);
    commit();
    wait<0>();
}
