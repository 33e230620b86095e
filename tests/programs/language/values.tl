# flags: steps=1_000 rate=2 label=net
print(arg("steps", 1), arg("rate", 0.5), arg("label", "none"), arg("verbose", false))
print(7 / 2, -7 // 2, 7 % -3, 2 ** 10, 2.0 ** -1, ~5, 1 << 40, floor(-2.5), round(2.5), int(-2.7), float(3))
print(sqrt(64), max(2, 5, 3), min([4, 1, 9]), sum(range(5)), sum([]), clamp(7, 0, 5), sign(-2.0),
      sigmoid(0), isnan(nan))
print([1, 2] == (1, 2), {a: 1, b: 2} == {b: 2, a: 1}, none == ones(1), "a" == 1, f32 != f16,
      "ell" in "hello", 5 not in [1])
print([1, 2, 3, 4][1:-1], [1, 2, 3][::-1], [0] * 3, [1] + [2], list("añb"), len("héllo"), str([1, ones(1)]) + "!")
let loss, r = tensor(0.123456), {w: 1, inner: {n: [10, 20]}}
print(f"{loss:.2f} {loss} {1234567:,} {3:03d} {{literal}} {r}", keys(r), values(r), leaves(r), "w" in r, r["inner.n.1"])
let a, (b, c), _ = 1, (2, 3), 4
a, b = b, a
print(a, b, c, sep="-", end="|\n")
let items = [1, 2, 3, 4]
items[1:3] = [9]
print(items, timeit(fn() => ones(3) * 2, repeat=1) >= 0)
assert(loss < 1, "the loss diverged")
