let words = lines("words.txt")
let n = len(words)
let x = arange(30.0).reshape(5, 3, 2)
print(tensor([len(w) * 0.1 for w in words], dtype=f64), tensor([w != "" for w in words]), tensor([[i, 0.5] for i in range(n) if i > 2]))
print(tensor([x[i].sum() for i in range(n)]), tensor([i for i in range(n - 5)]).shape, tensor([i for i in range(9) if x[0, 2, 0].item() < i]))
print(stack([x[i] * 2 for i in range(n) if i % 2 == 0], -1), cat([x[i] for i in range(n - 3)], 1), cat([x[i] for i in range(n - 3)]))
# Sizes that differ from item to item.
print(cat([utf8(w) for w in words if w != "apple"]), cat([x[i, :, :i] for i in range(n - 2)], -1), cat([x[i, :i] for i in range(n)]))
print(stack([utf8(w) for w in words if len(w) == 5], 1), pad_sequence([x[i, :i, 0] for i in range(n - 1)], padding_value=-1))
print(pad_sequence([utf8(w).long() for w in words[:3]], true, 7, "left"), pad_sequence([ones(2), zeros(1)], true, 5, "left"))
print(pad_sequence([x[i] for i in range(n - 3)]).shape)
@cuda let placed = x + 1
print(stack([placed[i, 0] for i in range(n)]).device, cat([placed[i, :i, 0] for i in range(n)]), stack([x[i, 0].cpu() for i in range(n)]).device)
let k = n - 3
print(grad(fn(x) => (stack([x[i, :k, 0] ** 2 for i in range(n) if i != 1]) * 3).sum())(x)[:, :, 0])
