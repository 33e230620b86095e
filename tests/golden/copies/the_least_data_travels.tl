# For a slice, only the slice is copied. For windows, only their source is.
@cpu let data = arange(1000.0)
@cuda let y = data[100:120].unfold(0, 8, 1) * 2
print(y)
