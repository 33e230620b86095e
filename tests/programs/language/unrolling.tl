# A constant range is unrolled when its counter must be a constant, or a list or record changes.
let layers = [eye(2) * 2, ones(2, 3), ones(3, 1)]
for epoch in range(2) {
    let h = ones(1, 2) + epoch
    for i in range(len(layers)) {
        for _ in range(2) { h = h + layers[i].sum() }
        h = h @ layers[i]
    }
    print(h)
}

let squares, named = [], {}
for i in range(4) { if i % 2 == 1 { squares += [i * i] } }
for i in range(2) { named[f"item{i}"] = i }
print(squares, named)

let x = arange(6).reshape(2, 3)
for dim in range(2) { print(x.sum(dim)) }
for i, (name, row) in enumerate(zip(["a", "b", "c"], x), start=1) { print(i, name, row) }

# Lists of numbers or strings take a run-time index.
let words, counts, by_id = ["zero", "one", "two"], [0, 0, 0], {7: "seven", 3: "three"}
for i in range(5000) { counts[i % 3] += 1 }
print(counts, words[x[0, 2]], words[-x[0, 1]], by_id[x[1, 0]])
for i in range(10, 0, -4) { print(i, end=" ") }
print(len(range(2, 9, 3)), range(5)[-1], 3 in range(5))

# The inner loop cannot be unrolled, so the outer one is.
let passes = 0
for i in range(2) {
    for _ in range(x[0, 2]) { passes += named[f"item{i}"] + len(layers[i % 2]) }
}
print(passes)
