fn wave(shape) => sin(arange(numel(zeros(shape))) * 0.7).reshape(shape)
let a, b = wave([2, 3, 3]), wave([3, 4])
print(einsum("...ii->...i", a), einsum("bA", b[:2, :2]), einsum("i j, k j", [b[:1], b]), einsum(",i->i", b[0, 0], b[1]))
print(einsum("b...,...->b", a, b[:, :1]), einsum("ij,ij->i", b, b), einsum("ij,jk->ki", b[:2, :1], b))
print(einsum("ai,jb,ij->ab", a[0], b.T, b), einsum("i,i", arange(3), arange(3)), einsum("ij,jk", zeros(2, 0), zeros(0, 1)))
for n in range(2, 4) { print(einsum("bqd,kd->bkq", a[:, :n], b.T[:n])[1]) }
