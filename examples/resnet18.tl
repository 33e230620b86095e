# ResNet-18 on a picture: the scores and numbers of the five likeliest ImageNet classes (281 to 285 are cats).
# Try your own with `image=photo.jpg`. cat.png is "Chelsea" from scikit-image (Stéfan van der Walt, CC0), scaled down.
let repo = "hf://timm/resnet18.a1_in1k"
@cuda let w = load(f"{repo}/model.safetensors")

fn conv_norm(x, conv, bn, stride=1) {
    let y = conv2d(x, conv.weight, stride=stride, padding=conv.weight.shape[-1] // 2)
    batch_norm(y, bn.running_mean, bn.running_var, bn.weight, bn.bias)
}

fn block(p, x) {
    let shrinks = "downsample" in p
    let y = relu(conv_norm(x, p.conv1, p.bn1, stride=if shrinks { 2 } else { 1 }))
    if shrinks { x = conv_norm(x, p.downsample[0], p.downsample[1], stride=2) }
    relu(x + conv_norm(y, p.conv2, p.bn2))
}

@cuda fn classify(x: f32[n, 3, _, _]) {
    x = max_pool2d(relu(conv_norm(x, w.conv1, w.bn1, stride=2)), 3, 2, 1)
    for p in w.layer1 + w.layer2 + w.layer3 + w.layer4 {
        x = block(p, x)
    }
    linear(x.mean([2, 3]), w.fc.weight, w.fc.bias)
}

if is_main {
    let path = arg("image", if exists("cat.png") { "cat.png" } else { "examples/cat.png" })
    let pixels = (load(path) / 255 - tensor([0.485, 0.456, 0.406])) / tensor([0.229, 0.224, 0.225])
    let input = interpolate(pixels.permute(2, 0, 1)[none], size=[224, 224], mode="bilinear")
    print(classify(input)[0].topk(5))
}
