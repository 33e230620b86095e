# An epoch of training on data in host memory. host_training.py writes the files.
let config = load("config.json")
@cpu let data = load("data.safetensors")
if arg("pinned", false) { @pinned let data = data }
@cuda let first = load("model.safetensors")

fn loss(w, x, y) => cross_entropy(relu(x @ w[0]) @ w[1], y)

fn work() {
    let w = first
    @cuda for x, y in batches(data, config.batch) {
        w = tree_map(fn(p, g) => p - config.rate * g, w, grad(loss)(w, x, y))
    }
    w
}
