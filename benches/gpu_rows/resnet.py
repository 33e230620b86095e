"""ResNet-18 as examples/resnet18.tl runs it, and training ResNet-50."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from gpu_rows.layers import dense, random_dense, random_norm, with_local_files
from gpu_rows.training import training_row
from row import Row, Setup
from trees import Tree, moved, tree_map
from workloads import IMAGES, resnet18_source

RATE, MOMENTUM = 0.01, 0.9


def random_conv_norm(inputs: int, outputs: int, size: int, is_training: bool, gain: float = 1) -> list[Tree]:
    conv = {"weight": torch.randn(outputs, inputs, size, size) * (2 / (inputs * size * size)) ** 0.5}
    statistics = {"running_mean": 0.1 * torch.randn(outputs), "running_var": 1 + torch.rand(outputs)}
    return [conv, random_norm(outputs, gain) | ({} if is_training else statistics)]


def random_block(inputs: int, convs: list[tuple[int, int]], is_training: bool) -> Tree:
    """`convs` has the channels and the kernel size of each convolution."""
    block, channels = dict[str, Tree](), inputs
    for number, (outputs, size) in enumerate(convs, 1):
        # A block starts close to the identity, or else a deep network's gradient would be mostly rounding error.
        gain = 0.1 if number == len(convs) else 1
        block[f"conv{number}"], block[f"bn{number}"] = random_conv_norm(channels, outputs, size, is_training, gain)
        channels = outputs
    return block | ({"downsample": random_conv_norm(inputs, channels, 1, is_training)} if channels != inputs else {})


def random_ends(first: int, last: int, classes: int, is_training: bool) -> Tree:
    conv, norm = random_conv_norm(3, first, 7, is_training)
    return {"conv1": conv, "bn1": norm, "fc": random_dense(last, classes)}


def conv_norm(x: Tensor, conv: Tree, bn: Tree, stride: int = 1) -> Tensor:
    y = F.conv2d(x, conv["weight"].to(x.dtype), stride=stride, padding=conv["weight"].shape[-1] // 2)
    mean, variance = bn.get("running_mean"), bn.get("running_var")
    return F.batch_norm(y, mean, variance, bn["weight"], bn["bias"], training=mean is None)


def block(p: Tree, x: Tensor, stride: int) -> Tensor:
    if "conv3" in p:
        y = F.relu(conv_norm(F.relu(conv_norm(x, p["conv1"], p["bn1"])), p["conv2"], p["bn2"], stride))
        y = conv_norm(y, p["conv3"], p["bn3"])
    else:
        y = conv_norm(F.relu(conv_norm(x, p["conv1"], p["bn1"], stride)), p["conv2"], p["bn2"])
    return F.relu(y + (conv_norm(x, p["downsample"][0], p["downsample"][1], stride) if "downsample" in p else x))


def classify(w: Tree, blocks: Tree, strides: list[int], x: Tensor) -> Tensor:
    x = F.max_pool2d(F.relu(conv_norm(x, w["conv1"], w["bn1"], 2)), 3, 2, 1)
    for p, stride in zip(blocks, strides, strict=True):
        x = block(p, x, stride)
    return dense(moved(w["fc"], x.dtype), x.mean([2, 3]))


def resnet18_row(setup: Setup) -> Row:
    widths, depth, classes, shape = setup.size(
        ([64, 128, 256, 512], 2, 1000, IMAGES), ([4, 4, 4, 8], 1, 10, [1, 3, 32, 32])
    )
    w = random_ends(widths[0], widths[-1], classes, is_training=False)
    for stage, width in enumerate(widths):
        inputs = [widths[max(stage - 1, 0)]] + [width] * (depth - 1)
        w[f"layer{stage + 1}"] = [random_block(count, [(width, 3)] * 2, is_training=False) for count in inputs]
    w = setup.share("model", w)
    (x,) = setup.share("batch", [torch.randn(shape)])
    blocks = [p for stage in range(len(widths)) for p in w[f"layer{stage + 1}"]]
    arguments = (w, blocks, [2 if "downsample" in p else 1 for p in blocks], x)
    source = with_local_files(resnet18_source('load("batch.safetensors")[0].cuda()'), "timm/resnet18.a1_in1k")
    return Row(source, setup.peers(classify, *arguments), partial(classify, *arguments), amount=(len(x), "images/s"))


def channels_last(x: Tensor) -> Tensor:
    """The layout in which cuDNN is fastest on halves."""
    return x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x


def resnet50_training_row(setup: Setup) -> Row:
    # Each stage has its width, its blocks and its first stride.
    stages = setup.size([(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)], [(8, 1, 2)])
    images, side, classes = setup.size((64, 224, 1000), (4, 16, 10))
    blocks, strides, channels = [], [], stages[0][0]
    for width, depth, stride in stages:
        strides += [stride] + [1] * (depth - 1)
        for _ in range(depth):
            blocks.append(random_block(channels, [(width, 1), (width, 3), (4 * width, 1)], is_training=True))
            channels = 4 * width
    setup.share_config(strides=strides, rate=RATE, momentum=MOMENTUM)
    first = setup.share("model", random_ends(stages[0][0], channels, classes, is_training=True) | {"blocks": blocks})
    pixels = torch.randn(images, 3, side, side).bfloat16()
    batch = setup.share("batch", {"images": pixels, "labels": torch.randint(classes, [images])})

    def loss(w: Tree, batch: Tree, dtype: torch.dtype) -> Tensor:
        return F.cross_entropy(classify(w, w["blocks"], strides, batch["images"].to(dtype)).float(), batch["labels"])

    optimizer = partial(torch.optim.SGD, lr=RATE, momentum=MOMENTUM)
    first, batch = tree_map(channels_last, [first, batch])
    return training_row(setup, "resnet50_training", loss, optimizer, "momentum_buffer", first, batch, "images/s")
