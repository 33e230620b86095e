import optim

# Half parameters take the step that f32 ones would, rounded once.
for dtype in [f16, bf16] {
    for opt in [optim.sgd(lr=0.1, momentum=0.9, weight_decay=0.1), optim.adam(lr=0.01), optim.adamw(lr=0.01)] {
        let w, g = tensor([0.5, -2.0, 0.0], dtype=dtype), tensor([1e-4, 300.0, 0.0], dtype=dtype)
        let next, state = opt.step(w, g, opt.init(w), lr=tensor(0.125, dtype=dtype))
        let wide, wide_state = opt.step(w.float(), g.float(), opt.init(w.float()), lr=0.125)
        let slots = [key for key in keys(state) if key != "step"]
        print(next.dtype, equal(next, wide.to(dtype)), [[state[key].dtype, equal(state[key], wide_state[key])] for key in slots])
    }
}
