// Scans. At stage 0 a worker totals its part of a line, and at stage 1 it scans the part.

// These return the `x` of the lane that is `distance` before this one, and that of the last lane.
template <class T> INLINE T from_earlier_lane(T x, int distance) { return __shfl_up_sync(ALL_LANES, x, distance); }
template <class T> INLINE T from_last_lane(T x) { return __shfl_sync(ALL_LANES, x, WARP - 1); }

INLINE Extended from_earlier_lane(Extended x, int distance) {
    return {from_earlier_lane(x.mantissa, distance), from_earlier_lane(x.exponent, distance)};
}
INLINE Extended from_last_lane(Extended x) { return {from_last_lane(x.mantissa), from_last_lane(x.exponent)}; }

template <class Element> INLINE void put_total(Element& element, Extended total) {
    put_total(element, total.to_double());
}

// One worker's part: its steps along the line, where the line starts, and where the part's total is kept.
template <class Kernel> struct Part {
    typedef typename Kernel::Total Total;
    Index begin, end, line_start;
    Total* total;
    Total before;

    // Finds the part of this worker, and says whether it has one. Neighbouring workers take neighbouring columns.
    INLINE bool find(const Kernel& kernel, Split split, Index worker) {
        MixedRadix<Unsigned> digits = {(Unsigned)worker};
        const Index column = digits.take(kernel.inner()), part = digits.take(split.parts), outer = digits.rest;
        if (outer >= kernel.outer()) return false;
        begin = part * (Index)split.span;
        end = min_index(begin + (Index)split.span, kernel.length());
        line_start = outer * kernel.length() * kernel.inner() + column;
        total = (Total*)split.partials + (outer * kernel.inner() + column) * split.parts + part;
        before = split.stage == 1 && part > 0 ? total[-1] : kernel.identity();
        return true;
    }
};

// A warp scans `load(i)` into `store(i, total)`. Each lane takes a few neighbours, so that shuffles are rare.
template <class Kernel, class Total, class Load, class Store>
INLINE void warp_scan(const Kernel& kernel, Index begin, Index end, Total carried, Load load, Store store) {
    constexpr int ITEMS = 4;
    for (Index base = begin; base < end; base += WARP * ITEMS) {
        const Index first = base + lane_index() * ITEMS;
        Total items[ITEMS], total = kernel.identity();
#pragma unroll
        for (int item = 0; item < ITEMS; item++) {
            if (first + item < end) total = kernel.combine(total, load(first + item));
            items[item] = total;
        }
#pragma unroll
        for (int distance = 1; distance < WARP; distance *= 2) {
            const Total earlier = from_earlier_lane(total, distance);
            if (lane_index() >= distance) total = kernel.combine(earlier, total);
        }
        total = kernel.combine(carried, total);
        const Total of_earlier_lanes = from_earlier_lane(total, 1);
        const Total before = lane_index() == 0 ? carried : of_earlier_lanes;
#pragma unroll
        for (int item = 0; item < ITEMS; item++) {
            if (first + item < end) store(first + item, kernel.combine(before, items[item]));
        }
        carried = from_last_lane(total);
    }
}

template <class Kernel> INLINE void scan_part_by_thread(const Kernel& kernel, Split split) {
    Part<Kernel> part;
    if (!part.find(kernel, split, thread_index<THREADS>())) return;
    auto total = part.before;
    for (Index step = part.begin; step < part.end; step++) {
        const Index place = part.line_start + step * kernel.inner();
        total = kernel.combine(total, widen(kernel.in0[place]));
        if (split.stage == 1) put_total(kernel.out0[place], total);
    }
    if (split.stage == 0) *part.total = total;
}

// It requires lines that are contiguous in memory.
template <class Kernel> INLINE void scan_part_by_warp(const Kernel& kernel, Split split) {
    typedef typename Kernel::Total Total;
    Part<Kernel> part;
    if (!part.find(kernel, split, thread_index<THREADS>() / WARP)) return;
    Total total = part.before;
    const auto load = [&](Index step) { return widen(kernel.in0[part.line_start + step]); };
    if (split.stage == 1) {
        const auto store = [&](Index step, Total result) { put_total(kernel.out0[part.line_start + step], result); };
        return warp_scan(kernel, part.begin, part.end, total, load, store);
    }
    for (Index step = part.begin + lane_index(); step < part.end; step += WARP) {
        total = kernel.combine(total, load(step));
    }
#pragma unroll
    for (int distance = WARP / 2; distance > 0; distance /= 2) {
        total = kernel.combine(total, shuffle_xor(total, distance));
    }
    if (lane_index() == 0) *part.total = total;
}

template <class Kernel> INLINE void scan_totals_of_parts(const Kernel& kernel, Split split) {
    typedef typename Kernel::Total Total;
    const Index line = thread_index<THREADS>() / WARP;
    if (line >= kernel.outer() * kernel.inner()) return;
    Total* totals = (Total*)split.partials + line * split.parts;
    const auto load = [&](Index part) { return totals[part]; };
    warp_scan(kernel, 0, split.parts, kernel.identity(), load, [&](Index part, Total total) { totals[part] = total; });
}
