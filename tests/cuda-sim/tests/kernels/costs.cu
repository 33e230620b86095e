// Kernels whose counts are easy to work out.

// The first `present` threads store an element each, at `places[threadIdx.x]`, or load it.
#define SHARED(size, modifiers, values) \
    extern "C" __global__ void store_##size(const int* places, int present) { \
        extern __shared__ uint4 tile[]; \
        unsigned address = __cvta_generic_to_shared(tile) + places[threadIdx.x] * size; \
        if (threadIdx.x < present) asm volatile("st.shared." modifiers " [%0], " values ";" ::"r"(address), "r"(0)); \
    } \
    extern "C" __global__ void load_##size(const int* places, int present) { \
        extern __shared__ uint4 tile[]; \
        unsigned address = __cvta_generic_to_shared(tile) + places[threadIdx.x] * size, x[4]; \
        if (threadIdx.x < present) \
            asm volatile("ld.shared." modifiers " " LOADED_##size ", [%4];" : "=r"(x[0]), "=r"(x[1]), "=r"(x[2]), "=r"(x[3]) : "r"(address)); \
    }
#define LOADED_1 "%0"
#define LOADED_4 "%0"
#define LOADED_8 "{%0, %1}"
#define LOADED_16 "{%0, %1, %2, %3}"
SHARED(1, "u8", "%1")
SHARED(4, "u32", "%1")
SHARED(8, "v2.u32", "{%1, %1}")
SHARED(16, "v4.u32", "{%1, %1, %1, %1}")

// Of the first `present` threads, each does one fma in f32, one in f64, and one on a pair of halves.
extern "C" __global__ void multiply_add(double* out, float x, int step, int present) {
    if (threadIdx.x >= present) return;
    unsigned pair = threadIdx.x * step + present;
    asm("fma.rn.f16x2 %0, %0, %0, %0;" : "+r"(pair));
    out[threadIdx.x] = __fma_rn(__fmaf_rn(x, x, x), x, __fmul_rn(x, pair));
}

// One load, whose lanes are in two allocations.
extern "C" __global__ void load_from_either(float* out, const float* even, const float* odd) {
    asm volatile("ld.f32 %0, [%1];" : "=f"(out[threadIdx.x]) : "l"(threadIdx.x % 2 ? odd : even));
}
