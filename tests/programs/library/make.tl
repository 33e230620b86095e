print(tensor([[1, 2], [3, 4.5]]), tensor([true, false]), tensor(7).dtype, tensor([]).shape, tensor([[], []]).shape)
print(tensor([1.9, -1.9], dtype=i8), tensor([tensor(1.5), tensor(2.0)]), tensor(range(3)), tensor([1, true]).dtype)
print(zeros(2, 1), ones([2], dtype=i32), full([2], 7), full([], true),
      full([1], 0.5, dtype=f64).dtype, zeros([2, 0]).shape)
print(zeros_like(arange(2)), ones_like(zeros(2), dtype=bool), full_like(arange(2), 2.7))
print(arange(4), arange(2, 9, 3), arange(5, 0, -2), arange(1, 0, -0.25), arange(2.5),
      arange(3, dtype=f16).dtype, arange(0))
print(linspace(-1, 1, 5), linspace(3, 9, 1), linspace(0, 1, 0), linspace(0, 10, 4, dtype=i64),
      eye(2, 3), eye(2, dtype=bool))
let model = {w: ones(1), steps: arange(2)}.to(f16)
print(model.w.dtype, model.steps.dtype, ones(1).double().dtype, ones(1).half().dtype, ones(1).bfloat16().dtype)
print(tensor([-2.7, 2.7]).long(), tensor([2.5]).int().dtype, arange(2).type_as(ones(1)), is_floating_point(arange(1)))
print(ones(1).clone().contiguous().detach().item(), int(tensor([2.9])), float(tensor(2)))
