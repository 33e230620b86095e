# flags: --device cpu
@cuda let scale = ones(3)
@cpu let host = ones(3)
print(scale.device, host.device, ones(3).device, (scale * arange(3)).device, zeros_like(scale).device)
print(host.to(scale.device).device, host.cuda().device, scale.cpu().device, zeros(2, device=cuda).device)
print(layer_norm(arange(3.0), [3], scale).device, host.to(cuda, f16).dtype, scale.device == cuda(0))

@cuda let model = {layers: [{w: eye(3)}, {w: eye(3) * 2}]}
let twin = model
twin.layers[1] = twin.layers[1].to(cuda(1))
print(model.device, devices(twin), twin.to(cpu).device)

fn predict(model, x) => @on(model.device) { x @ model.layers[1].w }
fn on_host(x: f32[n] @cpu) => x * n
print(predict(model, host), predict(model, host).device, on_host(scale).device)

@cpu fn host_only(x) => x + 1
@cuda fn outer(x, early) {
    if early { return host }
    let b = host_only(x * 2)
    print(b.device, b.float().device, b.to(f64, cpu).device, ones(1, device=cpu).device)
    b
}
print(outer(host, host[0] > 5), outer(host, host[0] > 0).device)

@cpu let history = zeros(3)
let total = zeros(1)
@cuda for i in range(3) {
    history[i] += (host * i).sum()
    total += history[i]
}
print(history, history.device, total, total.device)
