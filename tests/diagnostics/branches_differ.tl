let state = {x: ones(2)}
if ones(1).sum() > 0 { state.x = arange(2) }
print(state)
