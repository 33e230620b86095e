# `ramp` is made on the GPU that uses it. `mean` is not elementwise work, so it runs on the default device.
@cuda let x = ones(4)
let ramp = arange(4.0) * 2
let mean = ones(4).mean()
print(x * ramp + mean)
