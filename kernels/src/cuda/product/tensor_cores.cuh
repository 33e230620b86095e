// The instructions that sm_80 brought for products of halves, and the tiles in shared memory that they work on.

// A chunk is the 16 bytes that one lane copies, and one row of the 8 by 8 matrices that `ldmatrix` reads.
constexpr int CHUNK = 8;

// The chunks of each row are swizzled, so that the same chunk of eight consecutive rows covers all the banks.
template <class Half, int ROWS, int COLUMNS> struct SwizzledTile {
    static constexpr int CHUNKS = COLUMNS / CHUNK, PITCH = CHUNKS <= 4 ? 4 : (CHUNKS + 7) / 8 * 8;
    Pack<Half, CHUNK> chunks[ROWS][PITCH];

    INLINE Half* chunk(unsigned row, unsigned chunk) { return chunks[row][chunk ^ (PITCH == 4 ? row / 2 % 4 : row % 8)].at; }
    INLINE Half& operator()(unsigned row, unsigned column) { return chunk(row, column / CHUNK)[column % CHUNK]; }
};

INLINE unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Starts to copy a chunk to shared memory. Unless it `is_inside`, nothing is read and the chunk becomes zeros.
INLINE void copy_chunk_async(void* to, const void* from, bool is_inside) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :: "r"(shared_address(to)), "l"(__cvta_generic_to_global(from)), "r"(is_inside ? 16 : 0) : "memory");
}

INLINE void copy_async(float* to, const float* from) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;"
                 :: "r"(shared_address(to)), "l"(__cvta_generic_to_global(from)) : "memory");
}

// Ends a group of copies.
INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits until the whole block's copies have arrived, except for their last `PENDING` groups.
template <int PENDING> INLINE void await_copies() {
    asm volatile("cp.async.wait_group %0;" :: "n"(PENDING) : "memory");
    __syncthreads();
}

// A warp's 16 lines by 16 steps of an operand. Each register is one 8 by 8 quarter. A left operand's quarters go down
// its lines first, and a right operand's along its steps, as `mma` takes them.
struct Fragment { unsigned quarters[4]; };

// The tile has a row for each line if it lies `ALONG` the depth, and otherwise a row for each step.
template <bool IS_LEFT, bool ALONG, class Tile> INLINE Fragment load_fragment(Tile& tile, int line, int step) {
    const int quarter = lane_index() / 8, row = lane_index() % 8;
    line += (IS_LEFT ? quarter % 2 : quarter / 2) * 8;
    step += (IS_LEFT ? quarter / 2 : quarter % 2) * 8;
    const unsigned address = shared_address(ALONG ? tile.chunk(line + row, step / CHUNK) : tile.chunk(step + row, line / CHUNK));
    unsigned a, b, c, d;
    if constexpr (ALONG) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"(address) : "memory");
    } else {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                     : "=r"(a), "=r"(b), "=r"(c), "=r"(d) : "r"(address) : "memory");
    }
    return {{a, b, c, d}};
}

// A warp's 16 by 16 sums, of which each lane has eight.
struct Accumulator {
    float at[8];
    static INLINE int row(int i) { return lane_index() / 4 + i / 2 % 2 * 8; }
    static INLINE int column(int i) { return lane_index() % 4 * 2 + i % 2 + i / 4 * 8; }
};

#define DEFINE_MMA(Half)                                                                                               \
    INLINE void mma(Half, float* sums, const unsigned* a, const unsigned* b) {                                         \
        asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." #Half "." #Half ".f32 "                                  \
                     "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                                 \
                     : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                      \
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));                              \
    }                                                                                                                  \
    INLINE unsigned pair_of(Half, float low, float high) {                                                             \
        unsigned pair;                                                                                                 \
        asm("cvt.rn." #Half "x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));                                  \
        return pair;                                                                                                   \
    }
DEFINE_MMA(f16)
DEFINE_MMA(bf16)

template <class Half> INLINE void multiply_fragments(Accumulator& sums, const Fragment& left, const Fragment& right) {
    mma(Half{}, sums.at, left.quarters, right.quarters);
    mma(Half{}, sums.at + 4, left.quarters, right.quarters + 2);
}

// Sums are laid out as a left operand is, so one product can feed the next without leaving the registers.
template <class Half> INLINE Fragment as_left_operand(const Accumulator& sums) {
    Fragment fragment;
#pragma unroll
    for (int i = 0; i < 4; i++) fragment.quarters[i] = pair_of(Half{}, sums.at[2 * i], sums.at[2 * i + 1]);
    return fragment;
}

template <class Tile> INLINE void store_sums(Tile& tile, int row, int column, const Accumulator& sums) {
#pragma unroll
    for (int i = 0; i < 8; i += 2) {
        store_pack(&tile(row + sums.row(i), column + sums.column(i)), Pack<float, 2>{{sums.at[i], sums.at[i + 1]}});
    }
}
