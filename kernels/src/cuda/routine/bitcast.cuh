// Copies bytes, with a thread for each element of the narrower dtype.

template <class Kernel> INLINE void copy_bits(const Kernel& kernel, Split) {
    typedef typename Kernel::Word Word;
    const Index at = thread_index<THREADS>();
    if (at < kernel.count()) ((Word*)kernel.out0)[at] = ((const Word*)kernel.in0)[at];
}
