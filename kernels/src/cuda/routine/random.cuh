// Philox-4x32-10, with a thread for each counter.

template <class Kernel> INLINE void philox_words(const Kernel& kernel, Split) {
    constexpr int WORDS = 4, ROUNDS = 10;
    const u64 counter = thread_index<THREADS>();
    const Index first = thread_index<THREADS>() * WORDS;
    if (first >= kernel.count()) return;
    unsigned a = counter, b = counter >> 32, c = kernel.call(), d = kernel.call() >> 32;
    unsigned low_key = kernel.seed(), high_key = kernel.seed() >> 32;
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
    const unsigned words[WORDS] = {a, b, c, d};
#pragma unroll
    for (int word = 0; word < WORDS; word++) {
        if (first + word < kernel.count()) kernel.out0[first + word] = words[word];
    }
}
