# flags: --gpu-memory 64
let x = arange(9.0).reshape(3, 3)
let v = x - x.amax(0, keepdim=true)
v[0:3:2, 1:3] += (@cuda { v[:, 2].to(bf16) }).to(cuda).unfold(0, 2, 1) % 7 - 3
v %= 7
print(v)
