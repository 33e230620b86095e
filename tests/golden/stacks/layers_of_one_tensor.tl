# The first loop reads each item many times. The second reads each once, so it needs no cache.
@cpu let w, u = [ones(3, 8, 8).cumsum(0), ones(3, 8, 8).cumsum(1)]
@cuda let h = ones(8)
@cuda for step in range(10) {
    for i in range(3) { h = w[i] @ h }
}
@cuda for i in range(3) { h = u[i] @ h }
print(h)
