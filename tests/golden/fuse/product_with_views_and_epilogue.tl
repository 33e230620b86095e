# Overlapping windows and a transpose are read in place, and the bias and `tanh` are the epilogue.
let series, w = sin(arange(40.0)).reshape(20, 2), cos(arange(24.0)).reshape(3, 8)
print(tanh(series.unfold(0, 4, 1).mT.flatten(1) @ w.T + 1))
