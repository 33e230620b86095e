# The cast and the division move into the loop. The other tensor is also saved whole, so its work stays.
@cpu let pixels = ones(1024, 1024, dtype=u8)
@cpu let data, saved = [pixels / 255, pixels * 0.5]
for x, y in batches([data, saved], 64) { print((x * y).sum()) }
save("saved.npy", saved)
