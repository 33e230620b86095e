# report: 0 < peak <= 1 * MiB
# Taken from left to right, the first two operands would make 61 MiB.
fn wave(shape) => sin(arange(numel(zeros(shape))) * 0.7).reshape(shape)
let tall, small = wave([2000, 2]), wave([2, 2])
print(einsum("ai,bj,ij,bk->ak", tall, tall, small, tall)[-1])
