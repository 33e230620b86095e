let loss = log(tensor(-1.0))
assert(isfinite(loss), f"the loss is {loss}")
