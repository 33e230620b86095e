fn project(x: f32[n, d], w: f32[d, _]) => x @ w
print(project(ones(2, 4), ones(5, 3)))
