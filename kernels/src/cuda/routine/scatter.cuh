// Scatters, after the positions have been sorted. A *group* is a run of sorted entries that have the same target.

// One thread's view of the sorted values: one column, of either one entry or one part.
template <class Kernel> struct Column {
    const Kernel& kernel;
    const Index column = (Unsigned)thread_index<THREADS>() % (Unsigned)kernel.width();
    const Index row = (Unsigned)thread_index<THREADS>() / (Unsigned)kernel.width();

    // The target is unsigned, so that a negative position is too large for any row.
    INLINE u64 target(Index place) const { return kernel.keys(0)[place] ^ SIGN<u64>; }
    INLINE bool lands(Index place) const { return place < kernel.length() && target(place) < (u64)kernel.targets(); }
    INLINE bool are_grouped(Index first, Index last) const {
        return first >= 0 && last < kernel.length() && target(first) == target(last);
    }
    INLINE auto value(Index place) const { return kernel.in1[(Index)kernel.order(0)[place] * kernel.width() + column]; }
    INLINE auto& output(Index place) const { return kernel.out0[(Index)target(place) * kernel.width() + column]; }
    INLINE auto& partial(Split split, Index part) const {
        return ((typename Kernel::Total*)split.partials)[part * kernel.width() + column];
    }
};

template <class Kernel> INLINE void write_last_of_groups(const Kernel& kernel, Split) {
    const Column<Kernel> own = {kernel};
    if (own.lands(own.row) && !own.are_grouped(own.row, own.row + 1)) own.output(own.row) = own.value(own.row);
}

// Totals each part that lies within one group. There are `split.parts` parts of `split.span` entries.
template <class Kernel> INLINE void add_parts(const Kernel& kernel, Split split) {
    typedef typename Kernel::Total Total;
    const Column<Kernel> own = {kernel};
    if (own.row >= split.parts) return;
    const Index first = own.row * split.span, end = first + split.span;
    if (!own.lands(first) || !own.are_grouped(first, end - 1)) return;
    Total total = 0;
    for (Index place = first; place < end; place++) total = add(total, (Total)widen(own.value(place)));
    own.partial(split, own.row) = total;
}

template <class Kernel> INLINE void add_groups(const Kernel& kernel, Split split) {
    typedef typename Kernel::Total Total;
    const Column<Kernel> own = {kernel};
    const Index first = own.row, span = split.span;
    if (!own.lands(first) || own.are_grouped(first - 1, first)) return;
    Total total = widen(own.output(first));
    Index next_part = groups_of(span, first);
    for (Index place = first; own.are_grouped(first, place);) {
        if (place == next_part * span && own.are_grouped(first, place + span - 1)) {
            total = add(total, own.partial(split, next_part++));
            place += span;
        } else {
            total = add(total, (Total)widen(own.value(place++)));
        }
    }
    put_total(own.output(first), total);
}
