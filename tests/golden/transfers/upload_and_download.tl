# The host waits once for both printed values.
@cpu let x = arange(4.0)
@cuda let y = x * 2
print(y, y.sum())
