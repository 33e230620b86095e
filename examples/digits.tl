# Trains a small convolutional network to read handwritten digits. The images stay in host memory, and each batch
# travels to the GPU, if there is one. `save=digits.safetensors` keeps the result, and `log=digits` writes the losses to
# digits.tsv as they come and draws them in digits.svg.
#
# digits.csv is the test set of "Optical Recognition of Handwritten Digits" (E. Alpaydin and C. Kaynak, UCI Machine
# Learning Repository, CC BY 4.0), as scikit-learn ships it. A row has 8x8 pixels from 0 to 16, and then the digit.
import optim

let epochs, held_out, save_to = arg("epochs", 10), 297, arg("save", "")
let log_to = arg("log", "")

@cpu let table = load(if exists("digits.csv") { "digits.csv" } else { "examples/digits.csv" })
let images, labels = table[:, :64].reshape(-1, 1, 8, 8) / 16, table[:, 64].long()
let training = [images[held_out:], labels[held_out:]]

@cuda let params = {
    conv: randn(16, 1, 3, 3) * 0.4,
    hidden: randn(256, 64) * 0.08,
    out: randn(64, 10) * 0.1,
    bias: zeros(10),
}

fn predict(p, x: f32[n, 1, 8, 8]) -> f32[n, 10] {
    let features = max_pool2d(relu(conv2d(x, p.conv, padding=1)), 2).flatten(1)
    relu(features @ p.hidden) @ p.out + p.bias
}

fn loss(p, x, y) => cross_entropy(predict(p, x), y)

let opt = optim.adamw(lr=0.005)
let state = opt.init(params)
let losses = {train: zeros(epochs), unseen: zeros(epochs)}
if log_to != "" { save(f"{log_to}.tsv", {epoch: [], train: [], unseen: []}) }
for epoch in range(epochs) {
    let total = 0.0
    @cuda for x, y in batches(training, 64, shuffle=true) {
        let value, grads = value_and_grad(loss)(params, x, y)
        params, state = opt.step(params, grads, state)
        total += value * len(y)
    }
    let train = total / (len(labels) - held_out)
    print(f"epoch {epoch + 1:2}: loss {train:.4f}")
    if log_to != "" {
        @cuda let unseen = loss(params, images[:held_out], labels[:held_out])
        losses.train[epoch], losses.unseen[epoch] = train, unseen
        save(f"{log_to}.tsv", {epoch: epoch + 1, train, unseen}, append=true)
    }
}
if log_to != "" { plot(f"{log_to}.svg", losses, x=arange(1, epochs + 1), title="Loss by epoch", log=true) }

@cuda let right = (predict(params, images[:held_out]).argmax(1) == labels[:held_out]).sum()
print(f"accuracy on {held_out} unseen digits: {100 * right / held_out:.1f}%")
if save_to != "" { save(save_to, params) }
