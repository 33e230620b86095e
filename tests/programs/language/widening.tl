# Numbers widen to floats and tensors, constants to run-time values, and sizes to run-time sizes.
let total, count, label = 0, 0, "none"
for i in range(4) {
    let row_total = 0
    for j in range(i) {
        let cell = 0
        for k in range(3) { cell += tensor([1.0, 2.0]) * (i + j * k) }
        row_total += cell
        count += 1
    }
    total += row_total
    if i == 2 { label = f"iteration {i}" }
}
print(total, count, label)

let rate = 8
for _ in range(3) { rate = rate / 2 }
print(rate)

# The first statement is wrong for a number, and right once `best` has widened.
let best = 0
for i in range(3) {
    if i > 0 { print(best.shape, best.item()) }
    best = tensor(2.5) * i
}

let grown = zeros(0, 2)
for t in range(1, 6) {
    if t > 2 { print(grown[0], len(grown)) }
    grown = cat([grown, full([t % 3, 2], 1.0) * t])
}
print(grown.shape, grown.sum(0), softmax(grown * 0.1, dim=0).amax())

let state = {step: 0, name: "fixed", sums: [0, zeros(2)]}
for i in range(3) { state = {sums: [state.sums[0] + i, state.sums[1] + 0.5], name: state.name, step: state.step + 1} }
print(state.step, state.sums, list(state.name))

let a, b, c = 1, 1, 1
for _ in range(4) { a, b, c = b, c, c + a }
print(a, b, c)

let long = tensor(3) > 2
let chosen = if long { arange(5) } else { arange(2) }
print(chosen, chosen.reshape(-1, 1) * chosen[:2], len(chosen))

# Types may differ as long as nothing reads the variable.
let scratch = none
for i in range(2) {
    scratch = ones(2) * i
    print(scratch)
}
