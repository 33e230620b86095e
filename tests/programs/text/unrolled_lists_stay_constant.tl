# A key must be a constant, so these lists are.
let table = {a0: 1, a1: 2, a2: 3, a3: 4}
let names, even = [], []
for i in range(4) {
    names += [f"a{i}"]
    if i % 2 == 0 { even += [f"a{i}"] }
}
print([table[name] for name in names], [table[name] for name in even])
let total = 0
for i in range(1, 4) {
    let keys = [f"a{j}" for j in range(i)]
    total += sum([table[key] for key in keys]) + len([ones(j) for j in range(i)] + [1])
}
for i in range(3) { total += len((if i == 0 { ["a"] } else { ["a", "b"] }) + [1.5]) }
print(total)
