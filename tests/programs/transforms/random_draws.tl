# `checkpoint` changes neither a result nor the generator's state, inside any other transformation.
let x = (arange(12.0) * 1.3).sin().reshape(3, 4).double()
let w = (arange(16.0) * 0.7).cos().reshape(4, 4).double()
fn block(h, w) => tanh(dropout(h @ w, 0.3)) + h
fn both(make) {
    seed(1); let a = make(block); let after_a = rand(2)
    seed(1); let b = make(checkpoint(block)); let after_b = rand(2)
    assert_close(a, b); assert_close(after_a, after_b)
}
both(fn(f) => grad(fn(w) { let h = x; for _ in range(5) { h = f(h, w) }; h.square().sum() })(w))
both(fn(f) => grad(fn(w) { let h = x; while h.abs().sum() < 30 { h = f(h, w) * 1.3 }; h.square().sum() })(w))
both(fn(f) => grad(fn(w) => if w.sum() > -100 { f(f(x, w), w).sum() } else { w.sum() })(w))
both(fn(f) => hessian(fn(v) => f(x, w * v).square().sum())(w[0]))
both(fn(f) => vmap(grad(fn(w, r) => f(r, w).square().sum()), [none, 0])(w, x))
both(fn(f) => grad(fn(w) => vmap(f, [0, none])(x, w).square().sum())(w))
both(fn(f) => jvp(fn(w) => f(f(x, w), w), w, w * w))
both(fn(f) => grad(fn(w) => f(x.cuda(), w).cpu().sum() + f(x.cpu(), w).sum())(w))
print("checkpoint")

# The rows of a draw under `vmap` are those of one larger draw.
seed(3); let a = vmap(fn(r) => r + randn(4, dtype=f64))(x)
seed(3); assert_close(a, x + randn(3, 4, dtype=f64))
seed(3); let b = vmap(vmap(fn(r) => r + rand([], dtype=f64)))(x)
seed(3); assert_close(b, x + rand(3, 4, dtype=f64))
seed(3); let c = vmap(fn(r) => randint(0, 9, [2]))(x)
seed(3); assert_close(c, randint(0, 9, [3, 2]))
seed(3); let d = vmap(fn(r) => dropout(r, 0.5))(x)
seed(3); assert_close(d, dropout(x, 0.5))
seed(3); let e = vmap(fn(r) => multinomial(r.abs(), 2))(x)
seed(3); assert_close(e, multinomial(x.abs(), 2))
let q = x.reshape(3, 1, 2, 2).float()
seed(3); let f = vmap(fn(q) => scaled_dot_product_attention(q, q, q, dropout_p=0.5))(q)
seed(3); assert_close(f, scaled_dot_product_attention(q, q, q, dropout_p=0.5))
print("draws")
