# ResNet-50's loss in bf16, from weights in f32. resnet.py writes the files.
import optim

let config = load("config.json")
let opt, slot = optim.sgd(lr=config.rate, momentum=config.momentum), "velocity"

fn conv_norm(x, conv, bn, stride=1) {
    let y = conv2d(x, conv.weight.bfloat16(), stride=stride, padding=conv.weight.shape[-1] // 2)
    batch_norm(y, none, none, bn.weight, bn.bias, training=true)
}

fn loss(w, batch) {
    let x = relu(conv_norm(batch.images, w.conv1, w.bn1, stride=2))
    x = max_pool2d(x, 3, 2, 1)
    for p, stride in zip(w.blocks, config.strides) {
        let y = relu(conv_norm(x, p.conv1, p.bn1))
        y = relu(conv_norm(y, p.conv2, p.bn2, stride))
        if "downsample" in p { x = conv_norm(x, p.downsample[0], p.downsample[1], stride) }
        x = relu(x + conv_norm(y, p.conv3, p.bn3))
    }
    let logits = linear(x.mean([2, 3]), w.fc.weight.bfloat16(), w.fc.bias.bfloat16())
    cross_entropy(logits.float(), batch.labels)
}
