"""The GPU benchmark's work that crosses the bus: training from host memory, and streamed weights."""

import json
from collections.abc import Iterable, Iterator
from functools import partial

import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor

from timing import Contender, Tl, Work, best_of, milliseconds, peer, print_heading, print_row
from workloads import Row, gpt2_source

BATCH, FEATURES, HIDDEN, CLASSES = 4096, 2048, 1024, 10
RATE = 0.5
# About half of GPT-2's weights.
STREAMING_BUDGET = "256M"

TRAINING = f"""
@HOME let data = load("data.safetensors")
@cuda let first = load("weights.safetensors")
fn loss(w, x, y) => cross_entropy(relu(x @ w.hidden) @ w.out, y)
fn work() {{
    let w = first
    @cuda for x, y in batches([data.x, data.y], {BATCH}) {{
        w = tree_map(fn(p, g) => p - {RATE} * g, w, grad(loss)(w, x, y))
    }}
    w.hidden, w.out
}}
"""

Batch = list[Tensor]


def pinned(x: Tensor, device: str) -> Tensor:
    return x.pin_memory() if device == "cuda" else x


def upload_rate(device: str, rounds: int) -> float:
    """Bytes a second, from pinned memory."""
    host = pinned(torch.ones(1 << 26), device)
    copy = partial(torch.empty_like(host, device=device).copy_, host, non_blocking=True)
    return float(host.nbytes / best_of(rounds, {"": peer(copy, torch.get_device_module(device).synchronize)})[""])


def cut(data: Batch) -> list[Batch]:
    return [list(batch) for batch in zip(*(x.split(BATCH) for x in data), strict=True)]


def naive(data: Batch, device: str) -> Iterator[Batch]:
    return ([x.to(device, copy=True) for x in batch] for batch in cut(data))


def double_buffered(data: Batch, device: str) -> Iterator[Batch]:
    """From pinned data: one buffer is filled, on a stream of its own, while the other is trained on."""
    gpu, batches = torch.get_device_module(device), cut(data)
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


def epoch(first: list[Tensor], batches: Iterable[Batch]) -> list[Tensor]:
    weights = [w.clone().requires_grad_() for w in first]
    for x, y in batches:
        with torch.enable_grad():
            gradients = torch.autograd.grad(F.cross_entropy(F.relu(x @ weights[0]) @ weights[1], y), weights)
        for w, g in zip(weights, gradients, strict=True):
            w.sub_(g, alpha=RATE)
    return [w.detach() for w in weights]


def print_training(tl: Tl, device: str, rounds: int, iterations: int) -> None:
    x = torch.randn(iterations * BATCH, FEATURES)
    # Labels that can be learnt make the weights move far enough for a lost batch to show.
    data = [x, x[:, :CLASSES].argmax(1)]
    weights = {"hidden": torch.randn(FEATURES, HIDDEN) * 0.02, "out": torch.randn(HIDDEN, CLASSES) * 0.03}
    safetensors.torch.save_file({"x": data[0], "y": data[1]}, tl.folder / "data.safetensors")
    safetensors.torch.save_file(weights, tl.folder / "weights.safetensors")
    first, locked = [w.to(device) for w in weights.values()], [pinned(x, device) for x in data]
    peers: dict[str, Work] = {
        "PyTorch, naive": lambda: epoch(first, naive(data, device)),
        "PyTorch, pinned and double-buffered by hand": lambda: epoch(first, double_buffered(locked, device)),
    }
    sources = {"tl": TRAINING.replace("HOME", "cpu"), "tl, with `@pinned` data": TRAINING.replace("HOME", "pinned")}
    for source, batches in zip(sources.values(), [naive(data, device), double_buffered(locked, device)], strict=True):
        Row(source, {}, results=epoch(first, batches)).check(tl)
    contenders: dict[str, Contender] = {who: tl.contender(source) for who, source in sources.items()}
    contenders |= {who: peer(work, torch.get_device_module(device).synchronize) for who, work in peers.items()}
    best, rate = best_of(rounds, contenders), upload_rate(device, rounds)
    size = sum(x.nbytes for x in data)
    print_heading(f"An epoch over {size >> 20} MiB in host memory", "ms", "tl's ratio", f"% of {rate / 1e9:.1f} GB/s")
    for who, seconds in best.items():
        print_row(who, milliseconds(seconds), f"{seconds / best['tl']:.2f}", f"{100 * size / seconds / rate:.0f}")


def print_streaming(tl: Tl, device: str, rounds: int, tokens: int) -> None:
    budget = ["home=cpu", "--gpu-memory", STREAMING_BUDGET]
    ways = {
        "resident": ["home=cuda"],
        f"streamed through {STREAMING_BUDGET}": budget,
        "streamed, with `--overlap off`": [*budget, "--overlap", "off"],
    }
    source, texts, uploaded = gpt2_source(tokens), set(), {}
    for way, flags in ways.items():
        texts.add(tl.run(f"{source}print(work())\n", [*flags, "--report", "report.json"]))
        transfers = json.loads((tl.folder / "report.json").read_text())["transfers"]
        uploaded[way] = sum(transfer["bytes"] for transfer in transfers if transfer["from"] == "cpu")
    assert len(texts) == 1, f"streaming changed the tokens: {texts}"
    best = best_of(rounds, {way: tl.contender(source, flags) for way, flags in ways.items()})
    rate = upload_rate(device, rounds)
    print_heading(
        "GPT-2's weights", "Tokens a second", "Time over resident", "MiB uploaded", f"ms at {rate / 1e9:.1f} GB/s"
    )
    for way, seconds in best.items():
        cells = [f"{tokens / seconds:.1f}", f"{seconds / best['resident']:.2f}", str(uploaded[way] >> 20)]
        print_row(way, *cells, f"{1e3 * uploaded[way] / rate:.0f}")
