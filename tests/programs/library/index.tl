let x = arange(24).reshape(2, 3, 4)
let ids = tensor([2, 0, -1])
print(x[-1, 1], x[..., 1], x[:, none, 0, ::2], x[0, ::-1, 3:0:-2], x[0, 1:99], x[0, 2:1].shape, x[..., none].shape)
print(x[0, ids], x[0, ids, ids], x[0][[0, 2]], x[tensor([[0], [1]]), :, ids], x[:, ids, ids], x[:, [], 0].shape)
print(x[1, :, ids], x[tensor(1), :, ids], x[:, ids[0]], x[[1], none, [2]].shape,
      embedding(tensor([[1], [0]]), x[0].float(), padding_idx=0))
let y = zeros(3, 4)
y[1] = arange(4)
y[:, ::3] += 10
y[ids[0], ::-1] = arange(4).reshape(1, 1, 4)
y[0][1] = 0.5
y[..., 2] = tensor(7)
print(y)
