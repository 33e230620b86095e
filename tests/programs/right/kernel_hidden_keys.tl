# A key that a bool mask or the diagonal hides does not reach the result, whatever it or its value holds.
let k, v = ones(1, 3, 4), arange(12.0).reshape(1, 3, 4)
k[0, 2] = nan
v[0, 2] = tensor([nan, inf, -inf, 1.0])
let mask = tensor([true, true, false])
print(attention(ones(1, 2, 4), k, v, mask=mask))
print(attention(ones(1, 50, 4), k, v, mask=mask).mean(1))
print(attention(ones(1, 3, 4), k, v, causal=true)[0, :2])

# A query that sees no key gets zeros, and one that sees such a value gets it.
print(attention(ones(1, 2, 4), ones(1, 3, 4), v, mask=tensor([[false, false, false], [false, true, true]])))
