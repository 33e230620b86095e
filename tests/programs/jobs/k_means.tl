# k-means, until no point changes its cluster.
let n, k = 600, 4
let t = arange(n * 2.0).reshape(n, 2)
@cuda let points = sin(t * t * 0.013) + (arange(n) % k)[:, none] * 3
let centres = points[:k].clone() + 0.5
let assign = zeros(n, dtype=i64)
let it = 0
while true {
    let d = cdist(points, centres)
    let new = d.argmin(1)
    it += 1
    if equal(new, assign) or it > 50 { break }
    assign = new
    let counts = bincount(assign, minlength=k)
    let sums = zeros(k, 2).index_add(0, assign, points)
    centres = sums / counts.clamp(min=1)[:, none]
}
print(it, centres, [(assign == c).sum().item() for c in range(k)])
for c in range(k) { print(points[assign == c].mean(0), points[assign == c].std(dim=0)) }
print(f"inertia {((points - centres[assign]) ** 2).sum():.2f}")
