# report: launches == 5
# Each line is one kernel: down columns, over two dimensions, with statistics that are stored, and as an update.
let x = tensor([[[1.0, -2.0, 0.5], [4.0, 0.0, -1.0]], [[0.25, 3.0, 2.0], [-3.0, 1.5, 1.0]]])
print(log_softmax(x, 1))
print((x - x.mean([0, 2], keepdim=true)) / x.std([0, 2], keepdim=true))
let mean = x.mean(-1, keepdim=true); print(mean, ((x - mean) ** 2).sum(-1))
let y = tensor([1.0, 2.0, 3.0]); y[1:] += x.sum([1, 2]); print(y)
print(softmax(x[1, 0], 0).argmax())
