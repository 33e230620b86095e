fn affine(x, scale=2.0, shift=scale / 4) => x * scale + shift
fn twice(f) => fn(x) => f(f(x))
fn power(x, n) => if n == 0 { ones_like(x) } else { x * power(x, n - 1) }
let x = tensor([1.0, 2.0, 3.0])
print(affine(x), affine(x, shift=1), affine(4, scale=8), twice(affine)(x), power(x, 3))

# A function sees outer variables as they are when it is called, also in a loop.
fn biased(v) => v + bias
let bias = 1.0
for i in range(3) {
    bias += i
    print(biased(x))
}

fn counter(start) {
    let step = 2
    {next: fn(n) => n + step, start}
}
let made = counter(5)
print(made.next(made.start), tree_map(fn(a, b) => a * b, {p: [1, x]}, {p: [10, 2]}))

let std = x.std()
fn softmax(v, temperature=1.0) => v / temperature
print(std, (x * 2).std(), x.softmax(-1), softmax(x, 2), x.where(x > 1, 0.0))

fn clobber(t) { t[0] = -1; t }
let model = {layers: [{w: x}], "odd key": 1}
let copy = model
copy.layers[0].w[1:] *= 10
print(clobber(x), x, model, copy, copy["layers.0.w"])
