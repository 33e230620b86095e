// A pointer to quantized weights, which decodes what is read through it. `tl_kernels::Quantization` has the format.

template <class Code, class Scale, bool HAS_NIBBLES> struct Quantized {
    const Code* codes;
    const Scale* scales;
    Index weight;

    INLINE Quantized operator+(Index weights) const { return {codes, scales, weight + weights}; }

    // `COUNT` divides 16 and `weight`, so the weights share a scale, and their codes are neighbours.
    template <int COUNT> INLINE Pack<float, COUNT> decode() const {
        const auto bytes = load_pack<COUNT>(codes + (HAS_NIBBLES ? (weight >> 5 << 4) + (weight & 15) : weight));
        const float scale = cast<float>(widen(scales[weight >> 5]));
        const int shift = (weight & 16) / 4;
        Pack<float, COUNT> weights;
#pragma unroll
        for (int i = 0; i < COUNT; i++) {
            const int code = bytes.at[i];
            weights.at[i] = (HAS_NIBBLES ? (code >> shift & 15) - 8 : code) * scale;
        }
        return weights;
    }

    INLINE float operator*() const { return decode<1>().at[0]; }
};

template <bool HAS_NIBBLES, class Code, class Scale>
INLINE Quantized<Code, Scale, HAS_NIBBLES> quantized(const Code* codes, const Scale* scales) {
    return {codes, scales, 0};
}

template <class Code, class Scale, bool HAS_NIBBLES> __device__ float element_of(Quantized<Code, Scale, HAS_NIBBLES>);

template <int COUNT, class Code, class Scale, bool HAS_NIBBLES>
INLINE Pack<float, COUNT> load_pack(Quantized<Code, Scale, HAS_NIBBLES> first) {
    return first.template decode<COUNT>();
}
