let i, u, h, b = tensor([1, 2]), tensor([250, 10], dtype=u8), ones(2, dtype=f16), tensor([true, false])
let operands = [b, u, i.to(i8), i.int(), h, h.bfloat16(), ones(2), tensor(2), tensor(2.0, dtype=f64), tensor(true)]
for left in operands { print([(left * right).dtype for right in operands + [true, 2, 0.5]]) }
print((i / i).dtype, (i // i).dtype, u + u, b + b, b * ~b, b > ~b, b ^ true, maximum(b, ~b), 2 - i,
      7 // i, i >= 2, 1 < i)
let a, c = tensor([-9, 9, -9, -8]), tensor([4, -4, -4, 4])
print(a // c, a % c, a / c, a.float() // c, a.float() % c, a ** 3, a & c, a | c, ~a, a >> 1, a << 2)
h += ones(2)
print(h.dtype, tensor([2049.0, 70000.0]).to(f16).to(f32), tensor([2147483647], dtype=i32) + 1)
