fn norm(p, x) => layer_norm(x, [12], p.gain)
fn block(p, x) => x + norm(p, x)
print(block({gain: ones(13)}, ones(2, 12)))
