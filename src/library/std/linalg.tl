# The module `linalg`. It takes batches of f32 or f64 matrices. [Numerics](language.md#linear-algebra) says where they run.

fn solve(A: tensor[..., n, n], B: tensor, *, left: bool = true) => @on([A, B]) {
    if not _constant(left, "`left`") {
        if _are_vectors(A, B) { _needs("matrices with `left=false`", B) }
        return _solution(A.mT, B.mT).mT
    }
    if _are_vectors(A, B) { _solution(A, B[..., none])[..., 0] } else { _solution(A, B) }
}

fn solve_triangular(
    A: tensor[..., n, n], B: tensor[..., _, _], *, upper: bool = none, left: bool = true, unitriangular: bool = false
) => @on([A, B]) {
    if upper == none { _fail("needs `upper`", "write `upper=true` or `upper=false`") }
    let upper, is_unit = _constant(upper, "`upper`"), _constant(unitriangular, "`unitriangular`")
    if _constant(left, "`left`") {
        _substituted(A, B, upper, is_unit)
    } else {
        _substituted(A.mT, B.mT, not upper, is_unit).mT
    }
}

fn inv(A: tensor[..., n, n]) => @on([A]) { _solution(A, eye(n, n, A.dtype)) }
fn det(A: tensor[..., n, n]) => @on([A]) { _determinant(A) }

fn slogdet(A: tensor[..., n, n]) => @on([A]) {
    let lu = _lu(A)
    let backward = fn(_, _, g) => [g[..., none, none] * _lu_solution(A, lu, eye(n, n, A.dtype), true)]
    let logarithm = _with_backward(fn(_) => where(lu.is_singular, -inf, sum(log(abs(lu.pivots)), -1)), backward, [A])
    where(lu.is_singular, 0, prod(sign(lu.pivots), -1) * _parity(lu.order)), logarithm
}

fn cholesky(A: tensor[..., n, n], *, upper: bool = false) => @on([A]) {
    fn backward(_, lower, g) {
        let inner = tril(lower.mT @ g)
        let half_solved = _substituted(lower.mT, 0.5 * (inner + tril(inner, -1).mT), true, false)
        [_substituted(lower.mT, half_solved.mT, true, false)]
    }
    let lower_of =
        fn(a) => _with_backward(fn(a) => _found(_factors("cholesky", a, n), "positive definite"), backward, [a])
    if _constant(upper, "`upper`") { lower_of(A.mT).mT } else { lower_of(A) }
}

fn qr(A: tensor[..., m, n], mode: str = "reduced") => @on([A]) {
    let is_complete = _choice(mode, "mode", ["reduced", "complete", "r"]) == "complete" and not _is(m <= n, true)
    if is_complete and _grad_depth() > 0 {
        _fail("has no gradient in the mode \"complete\" for a tall matrix", "use the mode \"reduced\"")
    }
    fn f(a) {
        if is_complete and _is(n, 0) { return _identities(a, m), a }
        let stacked = _factors("qr", a, if is_complete { m } else { minimum(m, n) })
        stacked[..., :m, :], stacked[..., m:, :].mT
    }
    let q, r = _with_backward(f, _qr_backward, [A])
    if mode == "r" { zeros(0, dtype=A.dtype) } else { q }, r
}

fn _qr_backward(args, factors, slopes) {
    let (q, r), (of_q, of_r), (m, n) = factors, slopes, args[0].shape[-2:]
    let inner, over_r = of_r @ r.mT - q.mT @ of_q, fn(x) => _substituted(r[..., :r.shape[-2]], x.mT, true, false).mT
    [
        if m >= n {
            over_r(q @ (triu(inner) + triu(inner, 1).mT) + of_q)
        } else {
            pad(over_r(q @ tril(inner.mT - inner)), [0, n - m]) + q @ of_r
        }
    ]
}

fn svd(A: tensor[..., m, n], full_matrices: bool = true) => @on([A]) {
    let found = _svd(A, _constant(full_matrices, "`full_matrices`"))
    let u, vh = _singular_vectors(A, found)
    u, _singular_values(A, found), vh
}

fn svdvals(A: tensor[..., m, n]) => @on([A]) {
    if _grad_depth() > 0 { return _singular_values(A, _svd(A, false)) }
    _found(_factors("svdvals", A, minimum(m, n)), "convergence")[..., 0, :]
}

fn _svd(a: tensor[..., m, n], is_full) {
    let rank = minimum(m, n)
    if is_full and _is(rank, 0) { return {s: _svd(a, false).s, u: _identities(a, m), vh: _identities(a, n)} }
    let stacked = _found(_factors("svd", a, if is_full { maximum(m, n) } else { rank }), "convergence")
    let part = fn(start, size) => narrow(narrow(stacked, -2, start, size), -1, 0, if is_full { size } else { rank })
    {s: narrow(stacked[..., 0, :], -1, 0, rank), u: part(1, m), vh: part(1 + m, n).mT}
}

fn _identities(like, size) => _expand(eye(size, size, like.dtype), like.shape[:-2] + [size, size])

# The values and the vectors have a backward pass each, since that of the vectors is infinite where two values are equal.
fn _singular_values(a, found) => _with_backward(
    fn(_) => found.s,
    fn(_, s, g) {
        let u, vh = _thin(_singular_vectors(a, found), s.shape[-1])
        [u * g[..., none, :] @ vh]
    },
    [a],
)

fn _singular_vectors(a: tensor[..., m, n], found) => _with_backward(
    fn(_) => [found.u, found.vh],
    fn(_, vectors, slopes) {
        let s = _singular_values(a, found)[..., none, :]
        let (u, vh), (of_u, of_vh) = _thin(vectors, s.shape[-1]), _thin(slopes, s.shape[-1])
        let left, right = u.mT @ of_u, of_vh @ vh.mT
        let gradient = u @ (((left - left.mT) * s + s.mT * (right.mT - right)) / _gaps(s * s)) @ vh
        if m > n { gradient += (of_u - u @ left) / s @ vh }
        if m < n { gradient += u / s @ (of_vh - right @ vh) }
        [gradient]
    },
    [a],
)

fn _thin(vectors, rank) => [narrow(vectors[0], -1, 0, rank), narrow(vectors[1], -2, 0, rank)]

# The differences between a row's values, with ones on the diagonal.
fn _gaps(row: tensor[..., 1, n]) => where(eye(n, n, bool), 1, row - row.mT)

fn eigh(A: tensor[..., n, n], UPLO: str = "L") => @on([A]) {
    let stacked = _found(_factors("eigh", _lower_first(A, UPLO), n), "convergence")
    _eigenvalues(A, stacked), _eigenvectors(A, stacked)
}

fn eigvalsh(A: tensor[..., n, n], UPLO: str = "L") => @on([A]) {
    _eigenvalues(
        A,
        _found(_factors(if _grad_depth() > 0 { "eigh" } else { "eigvalsh" }, _lower_first(A, UPLO), n), "convergence"),
    )
}

fn _lower_first(a, triangle) => tril(if _choice(triangle, "UPLO", ["L", "U"]) == "L" { a } else { a.mT })

fn _eigenvalues(a, stacked) => _with_backward(
    fn(_) => stacked[..., 0, :],
    fn(_, _, g) {
        let vectors = _eigenvectors(a, stacked)
        [vectors * g[..., none, :] @ vectors.mT]
    },
    [a],
)

fn _eigenvectors(a, stacked) => _with_backward(
    fn(_) => stacked[..., 1:, :],
    fn(_, vectors, g) {
        let inner = vectors.mT @ g
        [vectors @ (0.5 * (inner - inner.mT) / _gaps(_eigenvalues(a, stacked)[..., none, :])) @ vectors.mT]
    },
    [a],
)

# The solution alone. It is the shortest one if there are many.
fn lstsq(A: tensor[..., m, n], B: tensor, rcond: float = none) => @on([A, B]) {
    _check_one_dtype(A, B)
    _check_wide_float(A)
    let inverse = _pseudoinverse(_cast(A, f64), 0, _or(rcond, finfo(A.dtype).eps * maximum(m, n)))
    let solved = fn(b) => _cast(inverse @ _cast(b, f64), A.dtype)
    if _are_vectors(A, B) { solved(B[..., none])[..., 0] } else { solved(B) }
}

fn pinv(A: tensor[..., m, n], rcond=none, hermitian: bool = false, *, atol=none, rtol=none) => @on([A]) {
    _check_wide_float(A)
    if not _is(hermitian, false) { _fail("does not offer `hermitian`", "leave it out, and pass the whole matrix") }
    let usual = finfo(A.dtype).eps * maximum(m, n)
    let relative = _or(
        if rcond == none { rtol } else { _only(rtol, rcond) },
        if atol == none { usual } else { where(atol > 0, 0.0, usual) },
    )
    _pseudoinverse(A, _or(atol, 0), relative)
}

fn _pseudoinverse(a, atol, rtol) {
    # A tall matrix keeps the products of the backward pass small.
    if _is(a.shape[-2] < a.shape[-1], true) { return _pseudoinverse(a.mT, atol, rtol).mT }
    fn f(a) {
        let found = _svd(a, false)
        let least = maximum(_reduce("max", found.s, -1, false) * rtol, atol)[..., none]
        found.vh.mT * where(found.s > least, 1 / found.s, 0)[..., none, :] @ found.u.mT
    }
    fn backward(_, p, g) {
        let across, along = g.mT @ (p @ p.mT), p.mT @ (p @ g.mT)
        [across - a @ (p @ across) + along - along @ (p @ a) - p.mT @ (g @ p.mT)]
    }
    _with_backward(f, backward, [a])
}

# Halves the matrix until a Taylor series of 20 terms is exact, and squares the result as often.
fn matrix_exp(A: tensor[..., n, n]) => @on([A]) {
    _check_wide_float(A)
    let size = _reduce("max", sum(abs(detach(A)), -2, true), -1, true) / (if A.dtype == f64 { 1 } else { 2 })
    let halvings = where((size > 1) & (size < inf), ceil(log2(size)), 0)
    let x, factors = A * 0.5 ** halvings, [1.0]
    for order in list(range(1, 20)) {
        factors += [factors[-1] / order]
    }
    let powers = [eye(n, n, A.dtype), x, x @ x, x @ x @ x]
    let block = fn(first) => sum([factor * power for factor, power in zip(factors[first:], powers)])
    let result, fourth = block(16), powers[2] @ powers[2]
    for first in [12, 8, 4, 0] {
        result = result @ fourth + block(first)
    }
    # Inside `vmap`, no count may depend on the row.
    let count = if _mapped_row() == none { int(maximum(_reduce("max", halvings, none, false), 0)) } else { 64 }
    for done in range(count) {
        let factor = where(done < halvings, result, powers[0])
        result = result @ factor
    }
    result
}

# Whether `b` holds vectors for the matrices `a`, and not matrices.
fn _are_vectors(a, b) {
    if b.ndim == 0 { _needs("vectors or matrices", b) }
    let are_alike = b.shape == a.shape[:-1]
    if not _is_constant(are_alike) {
        _require(
            b.ndim == 1 or not are_alike,
            "cannot tell vectors from matrices of shape {}: write `B[..., none]`",
            [b.shape],
        )
    }
    b.ndim == 1 or _is(are_alike, true)
}

# The stacked factors of each matrix, without a gradient. What a GPU has no kernel for goes through the host.
fn _factors(name, a: tensor[..., m, n], width) {
    _check_wide_float(a)
    _require((minimum(m, n) > 0) | (width == 0), "cannot give a complete basis for the empty shape {}", [a.shape])
    let flat = _reshape(detach(a), [_product(a.shape[:-2]), m, n])
    let is_here = flat.device == cpu or _factorizes_on_gpu(name, width)
    let stacked = if is_here {
        _factorize(name, flat, width)
    } else {
        _placed_like(@cpu { _factorize(name, flat, width) }, flat)
    }
    _reshape(stacked, a.shape[:-2] + stacked.shape[1:])
}

# A factorization that fails leaves NaN.
fn _found(stacked, check) => _checked(check, stacked == stacked, stacked)

fn _lu(a: tensor[..., n, n]) {
    let stacked = _factors("lu", a, n)
    let packed = narrow(stacked, -2, 0, n)
    let pivots = diagonal(packed, 0, -2, -1)
    {packed, pivots, order: _cast(stacked[..., -1, :], i64), is_singular: any(pivots == 0, -1)}
}

# The sign of a permutation, from its number of inversions.
fn _parity(order: tensor[..., n]) {
    1 - 2 * (sum((order[..., none] > order[..., none, :]) & (_iota([n, n], 0) < _iota([n, n], 1)), [-2, -1]) % 2)
}

fn _determinant(a: tensor[..., n, n]) {
    let lu = _lu(a)
    # The cofactors of a singular matrix are those of one that is very near.
    fn backward(_, _, g) {
        let size = _reduce("max", abs(detach(a)), [-2, -1], true)
        let nudge = 1e-8 * where(size > 0, size, 1) * sin(_cast(_reshape(arange(1, n * n + 1), [n, n]), f64) ** 2)
        let near = _cast(a, f64) + where(lu.is_singular[..., none, none], nudge, 0)
        [(g * _determinant(near))[..., none, none] * _lu_solution(near, _lu(near), eye(n, n, f64), true)]
    }
    _with_backward(fn(_) => where(lu.is_singular, 0, prod(lu.pivots, -1) * _parity(lu.order)), backward, [a])
}

fn _solution(a, b) {
    let lu = _lu(a)
    lu.order = _checked("singular", _expand(~lu.is_singular[..., none], lu.order.shape), lu.order)
    _lu_solution(a, lu, b, false)
}

# Solves with `a`, or with its transpose, from its factors.
fn _lu_solution(a, lu, b, is_transposed) {
    let b = _expand(b, _common_batch(a, b) + b.shape[-2:])
    let rows_at = fn(x, order) => gather(x, -2, _expand(order[..., none], x.shape))
    fn f(_, b) {
        if not is_transposed {
            return _substituted(lu.packed, _substituted(lu.packed, rows_at(b, lu.order), false, true), true, false)
        }
        rows_at(_substituted(lu.packed.mT, _substituted(lu.packed.mT, b, false, false), true, true), argsort(lu.order))
    }
    fn backward(_, x, g) {
        let of_b = _lu_solution(a, lu, g, not is_transposed)
        let left, right = if is_transposed { [x, of_b] } else { [of_b, x] }
        [-(if a.ndim == 2 { _side_by_side(left) @ _side_by_side(right).T } else { left @ right.mT }), of_b]
    }
    _with_backward(f, backward, [if a.ndim == 2 { a } else { _expand(a, b.shape[:-2] + a.shape[-2:]) }, b])
}

fn _common_batch(a, b: tensor[..., rows, _]) {
    _check_wide_float(a)
    _check_one_dtype(a, b)
    _require(rows == a.shape[-1], "cannot solve with the shapes {} and {}", [a.shape, b.shape])
    (zeros(a.shape[:-2]) + zeros(b.shape[:-2])).shape
}

# A batch of matrices as one wide matrix.
fn _side_by_side(x: tensor[..., n, width]) => _reshape(movedim(x, -2, 0), [n, _product(x.shape[:-2]) * width])

fn _substituted(a: tensor[..., n, n], b, is_upper, is_unit) {
    let batch, width = _common_batch(a, b), b.shape[-1]
    # Sides that share one matrix are solved as its columns.
    if a.ndim == 2 {
        let wide = _side_by_side(_expand(b, batch + [n, width]))
        return movedim(_reshape(_substitute(a[none], wide[none], is_upper, is_unit), [n] + batch + [width]), 0, -2)
    }
    let flat = fn(x, width) => _reshape(_expand(x, batch + [n, width]), [_product(batch), n, width])
    _reshape(_substitute(flat(a, n), flat(b, width), is_upper, is_unit), batch + [n, width])
}
