fn data(rows, columns) => (arange(rows * columns) ** 2 % 13 - 6).float().reshape(rows, columns)
for rows, depth in [(1, 16), (5, 17), (32, 32), (200, 150), (256, 128)] {
    let w, v = data(rows, depth), data(2, depth)[1]
    print((relu(w @ v) + 1).sum(), (v @ w.T.contiguous()).sum(), (w.bfloat16().float() @ v).sum(), (w.double() @ v.double()).sum())
}
