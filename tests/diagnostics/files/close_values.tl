let a = {layers: [arange(6.0).reshape(2, 3)]}
assert_close(a, {layers: [tensor([[0, 1.01, 2], [3, 4.5, 5]])]})
