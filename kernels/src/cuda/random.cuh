// Philox-4x32-10. Each point runs all the rounds, which takes less time than storing the words would.

INLINE uint4 philox(u64 counter, u64 key, u64 call) {
    constexpr int ROUNDS = 10;
    unsigned a = counter, b = counter >> 32, c = call, d = call >> 32;
    unsigned low_key = key, high_key = key >> 32;
#pragma unroll
    for (int round = 0; round < ROUNDS; round++) {
        const u64 first_product = 0xd2511f53ull * a, second_product = 0xcd9e8d57ull * c;
        a = (unsigned)(second_product >> 32) ^ b ^ low_key;
        b = second_product;
        c = (unsigned)(first_product >> 32) ^ d ^ high_key;
        d = first_product;
        low_key += 0x9e3779b9u;
        high_key += 0xbb67ae85u;
    }
    return {a, b, c, d};
}

INLINE i64 random_word(u64 position, u64 key, u64 call) {
    const uint4 words = philox(position / 4, key, call);
    return position & 2 ? (position & 1 ? words.w : words.z) : (position & 1 ? words.y : words.x);
}
