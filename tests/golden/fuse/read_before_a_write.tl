# The product and the branch read `k` where it is, so the update comes after both and copies nothing.
let k = rand(100, 8)
for t in range(100) {
    let old, scores = k[t, 0], k[:t + 1] @ k[0]
    k[t] = 0
    if t % 7 == 0 { print(old + 1) }
    print(scores.tanh())
}
