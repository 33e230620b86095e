let x = ones(4, 12)
for step in range(1_000_000) {
    if step == 999_999 { print(x.reshape(5, -1)) }
}
