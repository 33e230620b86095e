# The checks of `tl doctor`. Each is run by itself, by adding a call of it to this file.
# Their sizes are the least that reach a kernel's strategies.

fn noise(shape) => @cpu { randn(shape) }

# `f` gives the same on the GPU as on the CPU. The tolerance allows another order of adding, but not TF32.
fn compare(gpu, f) => assert_close(@on(gpu) { f() }, @cpu { f() }, rtol=1e-4, atol=5e-4)

fn maps(gpu) {
    let x, bias = noise([48, 40]), noise([40])
    @cpu let ids, whole = randint(48, [9]), randint(-100, 100, [50])
    compare(gpu, fn() => gelu(x + bias) * exp(sin(x.double())))
    compare(gpu, fn() => x.T * 2)
    compare(gpu, fn() => x[ids] + 1)
    compare(gpu, fn() => whole.half().float() + whole.bfloat16().float() + whole // 7)
}

fn reductions(gpu) {
    let x, long = noise([20, 300]), noise([70_000])
    compare(gpu, fn() => softmax(x, 1))
    compare(gpu, fn() => x.argmax(0))
    compare(gpu, fn() => long.var())
}

# Sums of these are exact in f32, whatever their order.
fn whole(shape, dtype) => @cpu { randint(-2, 3, shape).to(dtype) }

# These are too small or too thin for cuBLAS, so they are always tl's own kernels.
fn products(gpu) {
    let x, weight = noise([56, 64]), noise([64, 72])
    compare(gpu, fn() => relu(x @ weight))
    compare(gpu, fn() => x[0] @ weight)
    compare(gpu, fn() => [x[:5] @ weight.reshape(72, 64).T, x[:5] @ weight[:, :40]])
}

fn products_of_halves(gpu) {
    let a, b = whole([40, 72], bf16), whole([72, 48], bf16)
    let images, filters = whole([1, 3, 9, 9], f16), whole([20, 3, 3, 3], f16)
    compare(gpu, fn() => relu(a @ b))
    compare(gpu, fn() => conv2d(images, filters))
}

fn large_products(gpu) {
    let a, b, series, square = noise([64, 96]), noise([96, 48]), noise([200]), whole([64, 64], f16)
    compare(gpu, fn() => a @ b)
    compare(gpu, fn() => relu(a[:60] @ b + 1))
    compare(gpu, fn() => b.T @ a.T)
    compare(gpu, fn() => series.unfold(0, 96, 1) @ b)
    compare(gpu, fn() => square @ square.T)
}

fn attentions(gpu) {
    let q, k, v = noise([2, 40, 16]), noise([2, 40, 16]), noise([2, 40, 16])
    compare(gpu, fn() => attention(q, k, v, causal=true))
    compare(gpu, fn() => attention(q[:, :1], k, v))
}

# The tolerance allows weights that are rounded to f16.
fn attention_of_halves(gpu) {
    let operands, slope = [noise([2, 70, 16]).half() for _ in range(3)], noise([2, 70, 16])
    fn loss(a) {
        seed(1)
        (scaled_dot_product_attention(a[0], a[1], a[2], dropout_p=0.1, is_causal=true) * slope).sum()
    }
    for found, expected in zip(@on(gpu) { grad(loss)(operands.to(gpu)) }, @cpu { grad(loss)(operands) }) {
        assert_close(found, expected, rtol=0.01, atol=0.01)
    }
}

fn random_numbers(gpu) {
    compare(gpu, fn() {
        seed(1)
        rand(1000)
    })
}

fn scans(gpu) {
    let x = noise([4, 500])
    compare(gpu, fn() => x.cumsum(1))
    compare(gpu, fn() => x[x > 0])
}

fn sorts(gpu) {
    let x = noise([2500])
    compare(gpu, fn() => x.argsort())
}

fn scatters(gpu) {
    let rows = noise([100, 4])
    @cpu let ids = randint(10, [100])
    compare(gpu, fn() => zeros(10, 4).index_add(0, ids, rows))
}

# It must fail.
fn bad_index(gpu) {
    @cpu let ids = tensor([7])
    print(@on(gpu) { arange(4.0)[ids] })
}

# With no work on the GPU, the compiler would drop both copies.
fn there_and_back(gpu, x) => assert_close(-x.to(gpu), -x, rtol=0, atol=0)

# More than one piece of staging memory.
fn large_copies(gpu) => there_and_back(gpu, @cpu { arange(1_100_000) })

fn copies(gpu) => there_and_back(gpu, noise([5000]))

fn pinned_copies(gpu) {
    @pinned let x = randn(5000)
    there_and_back(gpu, x)
}

fn prefetched_batches(gpu) {
    let data = noise([70, 8])
    compare(gpu, fn() {
        let total = zeros(8)
        for batch in batches(data, 16) {
            total += batch.sum(0)
        }
        total
    })
}

# This one and the next are larger than their budget.
fn chunks(gpu) {
    let x = noise([512, 256])
    compare(gpu, fn() => x.amax(1))
}

fn streamed_weights(gpu) {
    let layers = [noise([16_384]) for _ in range(6)]
    compare(gpu, fn() {
        let x = zeros(16_384)
        for _ in range(2) {
            for layer in layers {
                x = tanh(x + layer * x.mean() + layer)
            }
        }
        x
    })
}

# An update of a tensor that is still needed copies it first.
fn copies_within(gpu) {
    let x = noise([4, 500])
    compare(gpu, fn() {
        let before = x.cumsum(1)
        let after = before
        after[0] = 0
        before + after
    })
}

fn copies_between(gpu, other) {
    let x = noise([5000])
    assert_close((x.to(gpu) * 2).to(other) + 1, x * 2 + 1)
}
