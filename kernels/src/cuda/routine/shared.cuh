// What the kernels that are not fused share.

INLINE Index thread_index() { return (Index)blockIdx.x * THREADS + (int)threadIdx.x; }

// Rounds or wraps a total into an element.
template <class Element, class Total> INLINE void put_total(Element& element, Total total) {
    put(element, (decltype(widen(element)))total);
}
