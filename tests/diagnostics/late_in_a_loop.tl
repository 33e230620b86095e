print("started")
let x = ones(4, 6 + 6)
for step in range(1_000_000) {
    if step == 999_999 { print(x.reshape(5, -1)) }
}
