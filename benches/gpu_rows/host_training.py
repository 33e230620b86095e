"""An epoch of training on data in host memory."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from gpu_rows.layers import pinned, program
from row import COMPILED, EAGER, Row, Setup
from timing import Work
from trees import save

# A larger rate makes training unstable, which blows rounding errors up past what the check allows.
CLASSES, RATE = 10, 0.05
Batch = list[Tensor]


def naive(batches: list[Batch], device: str) -> Iterator[Batch]:
    return ([x.to(device, copy=True) for x in batch] for batch in batches)


def double_buffered(batches: list[Batch], device: str) -> Iterator[Batch]:
    """From pinned data: one buffer is filled, on a stream of its own, while the other is trained on."""
    gpu = torch.get_device_module(device)
    uploads, kernels = gpu.Stream(), gpu.current_stream()
    buffers = [[torch.empty_like(x, device=device) for x in batches[0]] for _ in range(2)]

    def upload(iteration: int) -> None:
        # The kernels queued so far include the last to read this buffer.
        uploads.wait_stream(kernels)
        with gpu.stream(uploads):
            for buffer, x in zip(buffers[iteration % 2], batches[iteration], strict=True):
                buffer.copy_(x, non_blocking=True)

    upload(0)
    for iteration in range(len(batches)):
        kernels.wait_stream(uploads)
        if iteration + 1 < len(batches):
            upload(iteration + 1)
        yield buffers[iteration % 2]


def loss(weights: list[Tensor], x: Tensor, y: Tensor) -> Tensor:
    return F.cross_entropy(F.relu(x @ weights[0]) @ weights[1], y)


def epoch(objective: Callable[..., Tensor], first: list[Tensor], batches: Iterable[Batch]) -> list[Tensor]:
    weights = [w.clone().requires_grad_() for w in first]
    for x, y in batches:
        with torch.enable_grad():
            gradients = torch.autograd.grad(objective(weights, x, y), weights)
        for w, g in zip(weights, gradients, strict=True):
            w.sub_(g, alpha=RATE)
    return [w.detach() for w in weights]


def host_training_row(setup: Setup) -> Row:
    iterations, batch, features, hidden = setup.size((32, 4096, 2048, 1024), (3, 32, 64, 32))
    setup.share_config(batch=batch, rate=RATE)
    x = torch.randn(iterations * batch, features)
    # Labels that can be learnt make the weights move far enough for a lost batch to show.
    data = [x, x[:, :CLASSES].argmax(1)]
    save(data, setup.tl.folder / "data.safetensors")
    first = setup.share("model", [torch.randn(features, hidden) * 0.02, torch.randn(hidden, CLASSES) * 0.03])
    pageable = [list(part) for part in zip(*(x.split(batch) for x in data), strict=True)]
    locked = [[pinned(x, setup.device) for x in part] for part in pageable]

    def by_hand(objective: Callable[..., Tensor]) -> list[Tensor]:
        return epoch(objective, first, double_buffered(locked, setup.device))

    peers: dict[str, Work] = {
        EAGER: partial(by_hand, loss),
        COMPILED: partial(by_hand, setup.compiled(loss)),
        "naive PyTorch": lambda: epoch(loss, first, naive(pageable, setup.device)),
    }
    amount = (sum(x.nbytes for x in data) / 1e9, "GB/s")
    variants = {"`@pinned` data": setup.tl.with_flags("pinned=true")}
    return Row(
        program("host_training"), peers, peers["naive PyTorch"], tolerance=1e-4, amount=amount, variants=variants
    )
