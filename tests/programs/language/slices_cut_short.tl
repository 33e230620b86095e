# A slice that the end cuts short takes what fits it, and what broadcasts to it.
let zero = int(rand(1))
let x = zeros(2, 4)
x[:, 2:9] = ones(2, 2)
x[:, zero + 3:zero + 6] = tensor([[2.0], [3.0]])
x[:, zero + 4:zero + 5] = ones(2, 1)
x[:, 4:] = 7
x[0, zero + 1:zero + 9:2] += tensor([10.0, 20.0])
x[:, zero + 9:zero + 12] = ones(2, zero)
print(x)
