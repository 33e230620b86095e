# mypy: allow-subclassing-any
"""Trains the model in model.tl under DistributedDataParallel. Each process takes its part of every batch.

torchrun --standalone --nproc-per-node 2 examples/distributed/train.py
"""

import argparse
import os
from pathlib import Path

import tl_lang as tl
import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

INPUTS, BATCH = 8, 240


class Model(nn.Module):
    """PyTorch owns the parameters, and tl computes the loss and its gradients."""

    def __init__(self) -> None:
        super().__init__()
        self.program = tl.load(Path(__file__).with_name("model.tl"), threads=torch.get_num_threads())
        self.weights = nn.ParameterDict({name: torch.from_numpy(w) for name, w in self.program.init(INPUTS).items()})

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        loss: Tensor = self.program.loss(dict(self.weights), x, y)
        return loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=["gloo", "nccl"], default="gloo", help="gloo for CPUs, or nccl for GPUs")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--out", type=Path, help="save the weights here")
    options = parser.parse_args()

    device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if options.backend == "nccl" else torch.device("cpu")
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group(options.backend)
    rank, processes = dist.get_rank(), dist.get_world_size()
    model = DistributedDataParallel(Model().to(device))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)

    # Every process draws the same batches.
    generator = torch.Generator().manual_seed(0)
    for step in range(options.steps):
        x = torch.randn(BATCH, INPUTS, generator=generator)[rank::processes].to(device)
        loss = model(x, x[:, 0].sin() + x[:, 1] * x[:, 2])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0 and step % 50 == 0:
            print(f"step {step}: loss {loss.item():.4f}")

    if rank == 0 and options.out:
        torch.save(model.module.state_dict(), options.out)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
