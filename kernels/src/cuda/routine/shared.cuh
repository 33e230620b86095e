// Code that all the routines share.

// Rounds or wraps a total into an element.
template <class Element, class Total> INLINE void put_total(Element& element, Total total) {
    put(element, (decltype(widen(element)))total);
}
