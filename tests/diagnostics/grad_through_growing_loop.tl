fn total(x) {
    let history = x
    for _ in range(5) { history = cat([history, history[-1:] * 2]) }
    history.sum()
}
print(grad(total)(ones(1)))
