for x, y in batches([zeros(6, 2), zeros(5)], 2) { print(x, y) }
