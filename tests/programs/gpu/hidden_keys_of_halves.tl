# Keys and values that are hidden hold NaN and infinity, and one query sees nothing. A huge bias leaves equal weights.
@cuda let q, k, v = [randn(2, 70, 8).bfloat16() for _ in range(3)]
@cuda let seen = (arange(70) < 66) & (arange(70)[:, none] != 5)
@cuda let spoiled_k, spoiled_v = k, v
spoiled_k[:, 66:] = nan
spoiled_v[:, 67:] = inf
fn both_ways(a) => [attention(a[0], a[1], a[2], seen)] + grad(fn(a) => attention(a[0], a[1], a[2], seen).float().sum())(a)
print([(a == b).all() for a, b in zip(both_ways([q, k, v]), both_ways([q, spoiled_k, spoiled_v]))])
print(grad(fn(v) => attention(q[:, :64], k[:, :64], v, full([64], -1e30)).float().sum())(v[:, :64]).float().mean())
