# flags: --gpu-memory 64K
# The first product is cut along its columns, and the second along its depth.
@cpu let table = ones(1030, 8)
@cuda let h = ones(2, 8)
@cuda let y = h @ table.T @ table
print(y)
