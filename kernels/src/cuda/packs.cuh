// Vectorised memory access. A pack is a few neighbouring elements that one instruction loads or stores.

template <class T, int COUNT> struct alignas(sizeof(T) * COUNT < 16 ? sizeof(T) * COUNT : 16) Pack { T at[COUNT]; };

// Loads a pack from shared memory.
template <int COUNT, class T> INLINE Pack<T, COUNT> pack_at(const T* first) { return *(const Pack<T, COUNT>*)first; }

// In global memory a pack is accessed as one plain word, so that the compiler does not split the access.
template <int BYTES> struct Word { struct { uint4 at[BYTES / 16]; } bits; };
template <> struct Word<1> { unsigned char bits; };
template <> struct Word<2> { unsigned short bits; };
template <> struct Word<4> { unsigned bits; };
template <> struct Word<8> { uint2 bits; };
template <> struct Word<16> { uint4 bits; };

template <int COUNT, class T> INLINE Pack<T, COUNT> load_pack(const T* first) {
    if constexpr (COUNT == 1) return {{*first}};
    const auto bits = ((const Word<sizeof(T) * COUNT>*)first)->bits;
    Pack<T, COUNT> pack;
    memcpy(&pack, &bits, sizeof pack);
    return pack;
}

template <class T, int COUNT> INLINE void store_pack(T* first, const Pack<T, COUNT>& pack) {
    Word<sizeof pack> word;
    memcpy(&word, &pack, sizeof pack);
    ((Word<sizeof pack>*)first)->bits = word.bits;
}
