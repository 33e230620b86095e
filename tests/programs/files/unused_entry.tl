# `labels` holds text, which is an error only if it is used.
let data = load("with_text.npz")
print(data.ids, data.ids.dtype, data.labels.shape)
