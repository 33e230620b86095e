# A step is one launch for each parameter. Neither a schedule nor clipping makes the host wait.
# report: syncs == 1 and up_count == 0 and launches <= 50 * 3 + 10
import optim
@cuda let params = {w: ones(8, 8), b: ones(8), gain: tensor(1.0), seen: tensor(0)}
let opt = optim.adamw()
let state = opt.init(params)
for step in range(50) { params, state = opt.step(params, params, state, lr=0.01 * (1 - step / 50)) }
print(optim.clip_grad_norm(params, 2.0).w.sum())
