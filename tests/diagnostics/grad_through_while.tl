fn halved(x) {
    while x > 1 { x = x / 2 }
    x
}
print(grad(halved)(tensor(9.0)))
