// Dropout of one batch's weights.
struct Dropout {
    u64 first_word, keys, seed, call;
    double probability;

    INLINE Value gain() const { return probability < 1 ? 1 / (Value)(1 - probability) : 1; }

    // A bit for each of up to 32 keys from `key` on, which is set if the query keeps its weight.
    INLINE unsigned kept(Index query, Index key, int count) const {
        const unsigned threshold = ceilf((float)probability * (1 << 24));
        const u64 first = first_word + query * keys + key;
        const int skipped = first % 4;
        u64 bits = 0;
#pragma unroll 1
        for (int at = 0; at < skipped + count; at += 4) {
            const uint4 words = philox(first / 4 + at / 4, seed, call);
            const auto bit = [&](unsigned word, int place) { return (unsigned)(word >> 8 >= threshold) << place; };
            bits |= (u64)(bit(words.x, 0) | bit(words.y, 1) | bit(words.z, 2) | bit(words.w, 3)) << at;
        }
        return bits >> skipped & ((1ull << count) - 1);
    }
};
