@cuda(0) let a = ones(4)
@cuda(1) let b = a * 2
print(b)
