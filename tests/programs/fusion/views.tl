# Views that compose only by splitting axes or by dividing, with constant and with run-time sizes.
fn views(x: f32[a, b]) {
    print(x.T.reshape(b * a)[3:20:4], x.T.reshape(3, -1).T[1], x[::-1].T.reshape(2, -1)[:, ::5])
    print(x.T.reshape(3, 8) @ x.reshape(8, 3), x.T.reshape(2, 2, -1).sum([0, 2]), x.T.reshape(3, 8).argmax(1))
    print(x.T.reshape(-1).unfold(0, 5, 3).amax(1), x.T.reshape(8, 3)[tensor([7, -8, 2])].T)
}
let x, hidden_zero = sin(arange(24.0) * 1.7), int(tensor(0))
views(x.reshape(4, 6))
views(x.reshape(4 + hidden_zero, 6 + hidden_zero))
