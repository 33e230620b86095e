# No tensor holds a vector for each pair of points.
# report: peak <= 600 * KiB
let p = arange(900.0).reshape(300, 3).sin()
let gaps = p[none] - p[:, none]
let forces = (gaps * ((square(gaps).sum(-1) + 0.1) ** -1.5)[..., none]).sum(1)
print(forces[0], forces[-1])
let others = p[none, :, :2] - p[:, none, 1:]
print((others * others.abs().amax(-1, keepdim=true)).sum(1)[3])
