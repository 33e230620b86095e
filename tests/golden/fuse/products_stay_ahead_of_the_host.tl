# The first product overlaps with a large upload, and the second with a download that the host waits for. A small
# upload is not worth a kernel, so the third keeps its epilogue.
@cpu let large, small = ones(512, 512), ones(512)
@cuda let x = ones(512, 512)
let y = @cuda { x @ x + large }
let total, z = y.sum(), y @ x
print(total)
let scaled = z.tanh()
print(@cuda { scaled @ x + small })
