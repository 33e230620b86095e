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

# No library can read overlapping windows, so these are always tl's own kernels.
fn products(gpu) {
    let series, weight = noise([200]), noise([64, 72])
    compare(gpu, fn() => relu(series.unfold(0, 64, 1) @ weight))
    compare(gpu, fn() => series[:64] @ weight)
}

fn large_products(gpu) {
    let a, b = noise([64, 96]), noise([96, 48])
    @cpu let whole = randint(-2, 3, [64, 64]).half()
    compare(gpu, fn() => a @ b)
    compare(gpu, fn() => relu(b.T @ a.T + 1))
    compare(gpu, fn() => whole @ whole.T)
}

fn attentions(gpu) {
    let q, k, v = noise([2, 40, 16]), noise([2, 40, 16]), noise([2, 40, 16])
    compare(gpu, fn() => attention(q, k, v, causal=true))
    compare(gpu, fn() => attention(q[:, :1], k, v))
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
        for batch in batches(data, 16) { total += batch.sum(0) }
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
            for layer in layers { x = tanh(x + layer * x.mean() + layer) }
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
