# A run-time index into long lists and records: of constants, of run-time items, and of both.
let zero = int(rand(1))
let names = [f"name {i}" for i in range(5000)]
let letters = 0
for i in range(50_000) { letters += len(names[i % 5000]) }
print(letters, names[zero + 4999], names[zero - 2])

# Numbers promote to the widest kind in the list, whichever is chosen.
let numbers = [true, 2, 3.5]
print(numbers[zero], numbers[zero + 1], [true, 2][zero])

let computed = [zero + i for i in range(300)] + [0.5] + list(range(300))
let total = 0.0
for i in range(len(computed)) { total += computed[i] * i }
print(total, computed[zero + 7], computed[zero - 1], computed[zero + 300])

let texts = names[:100] + [f"late {zero + i}" for i in range(100)]
print(texts[zero + 99], texts[zero + 100], texts[zero - 1])

let labels = {}
for i in range(100) { labels[1000 - 7 * i] = names[i] }
print(labels[zero + 1000], labels[zero + 307])

print(names[zero + 12] in names, f"name {zero - 1}" in names, zero + 9 in list(range(10)), zero + 10 in list(range(10)))
