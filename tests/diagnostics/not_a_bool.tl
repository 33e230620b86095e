let steps = 3
if steps { print(steps) }
