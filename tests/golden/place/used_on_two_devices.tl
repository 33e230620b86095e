let shared = ones(4)
@cuda(0) let a = shared + 1
@cuda(1) let b = shared + 2
print(a, b)
