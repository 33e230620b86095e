let x = arange(7)
for batch in batches(x, 3) { print(batch, len(batch)) }
for i, batch in enumerate(batches({x, more: [x[:, none] * 2]}, 3, drop_last=true), 1) { print(i, batch) }
print(len(batches(x, 3)), len(batches(x, 3, drop_last=true)), len(batches(x, 9)), len(batches(x[:0], 2)))
for batch in batches(x, 9, drop_last=true) { print(batch) }

# Equal batches have a constant size, which a list can take.
for batch in batches(x[:6], 3) { print([0] * len(batch)) }
for batch in batches(x, 9) { print([0] * len(batch)) }

let rows, size = int(x[5]), int(x[2])
for a, b in batches([x[:rows], -x[:rows]], size) { print(a, b) }
for name, batch in zip(["a", "b"], progress(batches(x, 2))) { print(name, batch) }
print([batch.sum() for batch in batches(x, 4)], list(batches(x, 5)))

# Each loop makes the one call of the generator that `randperm` would.
let loader, seen = batches([x, x * 10], 3, shuffle=true), zeros(0, dtype=i64)
seed(5)
for epoch in range(2) {
    for a, b in loader {
        assert((a * 10 == b).all())
        seen = cat([seen, a])
    }
}
seen = cat([seen] + [a for a, _ in loader] + [batch[0] for batch in list(loader)])
seed(5)
print((seen == cat([randperm(7) for _ in range(4)])).all(), (seen[:7] != seen[7:14]).any())
for shuffle in tensor([false]) { print(list(batches(x, 4, shuffle))) }
