// A stable merge sort. Elements are mapped to unsigned keys, which compare as the elements do. The keys and the order
// are double-buffered, and each launch writes the buffer `split.stage`.

template <class Key> constexpr Key SIGN = (Key)1 << (8 * sizeof(Key) - 1);

template <class Key, class Float> INLINE Key float_key(Float x, Key bits) {
    return x != x ? ~(Key)0 : x < 0 ? ~bits : bits | SIGN<Key>;
}

template <class Key, class Integer> INLINE Key key_of(Integer x) { return (Key)x ^ SIGN<Key>; }
template <class Key> INLINE Key key_of(float x) { return float_key<Key>(x, __float_as_uint(x)); }
template <class Key> INLINE Key key_of(double x) { return float_key<Key>(x, __double_as_longlong(x)); }

template <class Key, class Position> struct Entries {
    Key* keys;
    Position* positions;
};

template <class Kernel>
INLINE Entries<typename Kernel::Key, i64> entries_of(const Kernel& kernel, int side, Index row) {
    return {kernel.keys(side) + row * kernel.length(), kernel.order(side) + row * kernel.length()};
}

// Writes one thread's items of the merge of two neighbouring runs. A run has the items of `width` threads,
// which is a power of two.
template <class Int, class Side> INLINE void merge_items(Side from, Side to, Int length, Int width, Int thread) {
    const Int first = thread * ITEMS, begin = (thread & -(2 * width)) * ITEMS;
    if (first >= length) return;
    const Int middle = min(begin + width * ITEMS, length), end = min(middle + width * ITEMS, length);
    // A binary search along the merge path finds the first entry of the left run that does not come before this
    // thread's items.
    Int left = max(begin, first - (end - middle)), limit = min(first, middle);
    while (left < limit) {
        const Int probe = left + (limit - left) / 2;
        if (from.keys[probe] <= from.keys[middle + (first - probe) - 1]) {
            left = probe + 1;
        } else {
            limit = probe;
        }
    }
    Int right = middle + (first - left);
    for (Int place = first; place < min(first + ITEMS, length); place++) {
        const bool takes_left = right == end || (left < middle && from.keys[left] <= from.keys[right]);
        const Int taken = takes_left ? left++ : right++;
        to.keys[place] = from.keys[taken];
        to.positions[place] = from.positions[taken];
    }
}

// Sorts one thread's items with a rank sort. Items past the end of the row get the greatest key.
template <class Kernel, class Element, class Side>
INLINE void sort_items(const Element* elements, Side to, int length, int first) {
    typedef typename Kernel::Key Key;
    Key keys[ITEMS];
#pragma unroll
    for (int item = 0; item < ITEMS; item++) {
        const Key flip = Kernel::DESCENDING ? ~(Key)0 : 0;
        keys[item] = first + item < length ? key_of<Key>(widen(elements[first + item])) ^ flip : ~(Key)0;
    }
#pragma unroll
    for (int item = 0; item < ITEMS; item++) {
        if (first + item >= length) return;
        int place = first;
#pragma unroll
        for (int other = 0; other < ITEMS; other++) {
            place += other < item ? keys[other] <= keys[item] : keys[other] < keys[item];
        }
        to.keys[place] = keys[item];
        to.positions[place] = first + item;
    }
}

// A row has `split.parts` tiles. Each has `split.span` threads, so a block takes several short rows.
template <class Kernel> INLINE void sort_in_tiles(const Kernel& kernel, Split split) {
    typedef typename Kernel::Key Key;
    constexpr int TILE = THREADS * ITEMS;
    __shared__ Key keys[2][TILE];
    __shared__ unsigned short positions[2][TILE];
    const int threads = split.span, tiles = THREADS / threads;
    const int slot = (int)threadIdx.x / threads, thread = (int)threadIdx.x % threads;
    MixedRadix<Unsigned> digits = {(Unsigned)blockIdx.x * tiles + slot};
    const Index start = digits.take(split.parts) * TILE, row = digits.rest;
    // A thread without a tile gets a length of 0, so that it only takes part in the barriers.
    const int length = slot < tiles && row < kernel.rows() ? min_index(kernel.length() - start, TILE) : 0;
    const auto in_shared = [&](int side) {
        const int first = slot * threads * ITEMS;
        return Entries<Key, unsigned short>{keys[side] + first, positions[side] + first};
    };

    int side = 0;
    if (length > 0) {
        sort_items<Kernel>(kernel.in0 + row * kernel.length() + start, in_shared(0), length, thread * ITEMS);
    }
    __syncthreads();
    for (int width = 1; width < threads; width *= 2, side ^= 1) {
        merge_items(in_shared(side), in_shared(side ^ 1), length, width, thread);
        __syncthreads();
    }
    for (int place = thread; place < length; place += threads) {
        const auto to = entries_of(kernel, split.stage, row);
        to.keys[start + place] = in_shared(side).keys[place];
        to.positions[start + place] = start + in_shared(side).positions[place];
    }
}

// One round of merges. A row has `split.parts` threads, and each run has the items of `split.span` of them.
template <class Kernel> INLINE void merge_runs(const Kernel& kernel, Split split) {
    MixedRadix<Unsigned> digits = {(Unsigned)thread_index<THREADS>()};
    const Index thread = digits.take(split.parts), row = digits.rest;
    if (row >= kernel.rows()) return;
    const auto from = entries_of(kernel, split.stage ^ 1, row), to = entries_of(kernel, split.stage, row);
    merge_items<Index>(from, to, kernel.length(), split.span, thread);
}
