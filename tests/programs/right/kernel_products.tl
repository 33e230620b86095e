# No product in order leaves the range of its dtype here, though that of every other factor does.
let x = full([128], 10.0)
x[1::2] = 0.1
print(f"{x.prod():.2f}")

let wide = full([40000], 1e300, dtype=f64)
wide[1::2] = 1e-300
print(wide.prod(), cumprod(wide, 0)[-1])
print(wide.reshape(1000, 40).prod(1).mean(), wide.reshape(4, 10000).T.contiguous().prod(0))

let halves = full([4096], 1024.0, dtype=f16)
halves[1::2] = 1 / 1024
print(halves.prod(), cumprod(halves, 0)[-2:])

# After a zero, a running product stays zero.
let twos = full([40000], 2.0)
twos[0] = 0
print(twos.prod(), cumprod(twos, 0).max(), cumprod(twos.reshape(-1, 2), 0)[:, 0].max())

# A product that is out of range still says so.
print(twos[1:].prod(), (1 / twos[1:]).prod(), tensor([0.0, inf]).prod())
