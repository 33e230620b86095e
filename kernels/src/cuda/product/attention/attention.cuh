// What all attention kernels share. A row of the output is a query or a key, and its terms are the other of the two.
// A score is the product of a row's and a term's factors. A slope needs that of their features too: of a value, and a
// query's cotangent. The weights then mix the terms' factors or features.

// One batch of an operand.
template <class Element> struct Matrix {
    const Element* start;
    i64 row_stride, column_stride;
    INLINE const Element* at(Index row, Index column) const { return start + (row * row_stride + column * column_stride); }
    INLINE Value operator()(Index row, Index column) const { return cast<Value>(widen(*at(row, column))); }
};

struct NoMask {};

INLINE Value hidden() { return __uint_as_float(0xff800000u); }

// A bool mask hides pairs, and a float mask is added to their scores.
template <class Mask> INLINE bool shows(Mask, Index, Index) { return true; }
INLINE bool shows(Matrix<flag> mask, Index row, Index term) { return widen(*mask.at(row, term)); }

INLINE Value biased(Value score, NoMask, Index, Index) { return score; }
INLINE Value biased(Value score, Matrix<flag>, Index, Index) { return score; }
template <class Element> INLINE Value biased(Value score, Matrix<Element> mask, Index row, Index term) {
    return score + mask(row, term);
}

// The score that weights are relative to, given the greatest.
INLINE Value base_of(Value max_score) { return max_score == hidden() ? 0 : max_score; }

// A query that sees no key gives zeros.
INLINE Value normalized(Value weighted, Value total) { return total == 0 ? 0 : weighted / total; }

// What a gradient is given of one query.
struct Statistics { Value max_score, normalizer, delta; };

// What a gradient multiplies a term by. `kept` is dropout's factor, and `product` is that of the pair's features.
template <class Exp> INLINE Value gradient_weight(Value score, Value product, Value kept, Statistics of_query, Exp exp) {
    const Value weight = exp(fmin(score - of_query.max_score, (Value)0)) * of_query.normalizer;
    return score == hidden() ? 0 : weight * (HAS_SLOPES ? kept * product - of_query.delta : kept);
}

template <class Kernel> INLINE Statistics statistics_of(const Kernel& kernel, Index batch, Index query) {
    return {kernel.max_score(batch)(query, 0), kernel.normalizer(batch)(query, 0), kernel.delta(batch)(query, 0)};
}
