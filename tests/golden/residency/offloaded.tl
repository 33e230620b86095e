# The slot starts out with the original, so the upload runs only after an eviction.
@cuda let x = ones(1024, 1024).cumsum(0)
let saved = x.cpu()
@cuda let y = saved.sum()
print(y)
