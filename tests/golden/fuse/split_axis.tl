# Merging heads cuts across the transpose, so the product's depth becomes two axes.
let heads, w = sin(arange(24.0)).reshape(2, 3, 4), cos(arange(40.0)).reshape(8, 5)
print(heads.transpose(0, 1).reshape(3, 8) @ w)
