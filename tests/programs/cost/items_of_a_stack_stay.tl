# The items of a stacked tensor are uploaded once, as those of a list are, also where they do not lie together.
# report: up_bytes == 1 * MiB
@cpu let w = (arange(8.0 * 128 * 128) % 1013).reshape(8, 128, 128).sin() / 8
@cpu let u = w.transpose(0, 1).cumsum(2) / 8
@cuda let h = ones(4, 128)
@cuda for step in range(5) {
    for i in range(8) { h = tanh(h @ w[i] + h @ u[:, i].T) + 0.1 }
}
print(h.norm())
