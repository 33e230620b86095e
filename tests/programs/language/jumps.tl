fn yes(value) => tensor(value).item()

fn classify(x) {
    let width = 2
    if x < 0 {
        width = 3
        return full([2], -1.0)
    }
    if x > 10 {
        if x > 100 { return full([2], 100.0) }
        x = x - 10
    }
    [zeros(1), ones(2), ones(3)][width - 1] * x
}
print([classify(yes(x)) for x in [-5, 5, 15, 500]])

fn find(rows, wanted) {
    for i, row in enumerate(rows) {
        for j, item in enumerate(row) {
            if item == wanted { return {at: [i, j], rest: row[j:]} }
        }
    }
    {at: [-1, -1], rest: rows[0, :0]}
}
let grid = arange(12).reshape(3, 4)
print(find(grid, 6), find(grid, 40))

fn collatz(n) {
    let steps = 0
    while true {
        if n == 1 { return steps }
        n = if n % 2 == 0 { n // 2 } else { 3 * n + 1 }
        steps += 1
    }
}
print(collatz(27), collatz(1))

let seen = 0
for i in range(10) {
    if i % 2 == 0 {
        if i == 6 { break }
        seen += 100
        if i == 2 { continue }
    }
    seen += 1
    print(i, seen)
}

# In an unrolled loop, `k` stays a constant until the loop is left.
let parts, k, sum_so_far = [ones(1), ones(2), ones(3), ones(4)], 0, 0
for part in parts {
    if sum_so_far + part.sum() > 6 { break }
    k += 1
    if part.sum() == 2 { continue }
    sum_so_far += parts[k - 1].sum()
}
print(k, sum_so_far)

fn first_large(parts, limit) {
    for part in parts {
        if part.sum() < 2 { continue }
        if part.sum() > 3 { break }
        if part.sum() > limit { return part.sum() }
    }
    tensor(-1.0)
}
print(first_large(parts, 0), first_large(parts, 2), first_large(parts, 3))

fn halve(x) {
    print("half is", if x % 2 == 1 { return false } else { x // 2 })
    true
}
print(halve(yes(3)), halve(yes(4)))

let n, odd = 0, 0
while n < 9 and odd < 100 {
    n += 1
    if n % 2 == 0 { continue }
    if n == 7 { break }
    odd += n
}
print(n, odd)

fn loud(value) { print("evaluated"); value }
print(yes(false) and loud(true), yes(true) or loud(true), yes(true) and loud(false))

let never = 7
for _ in range(yes(0)) { never += 2 * grid[0, 0] }
print(never)
