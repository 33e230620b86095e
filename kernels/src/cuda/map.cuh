// A map kernel: one thread for each point.

template <int THREADS, class Kernel> INLINE void map_points(const Kernel& kernel) {
    const Index point = (Index)blockIdx.x * THREADS + (int)threadIdx.x;
    if (point < kernel.points()) kernel.visit(point);
}
