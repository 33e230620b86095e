// The positions of a mask's true elements, with a thread for each segment.

template <class Kernel> INLINE void list_true_positions(const Kernel& kernel, Split) {
    const Index segment = thread_index<THREADS>();
    if (segment >= groups_of(Kernel::SEGMENT, kernel.length())) return;
    const Index first = segment * Kernel::SEGMENT, end = min_index(first + Kernel::SEGMENT, kernel.length());
    u64 place = segment == 0 ? 0 : kernel.in1[segment - 1];
    for (Index position = first; position < end; position++) {
        if (widen(kernel.in0[position]) && place < (u64)kernel.count()) kernel.out0[place++] = position;
    }
}
