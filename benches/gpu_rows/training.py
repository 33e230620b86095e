"""Steps of training in mixed precision, for any model. training.tl is the same in tl."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from gpu_rows.layers import program
from row import COMPILED, EAGER, Row, Setup
from timing import Work
from trees import Tree, leaves, tree_map

# Takes the weights and a batch, and computes in the dtype.
Loss = Callable[[Tree, Tree, torch.dtype], Tensor]
Optimizer = Callable[[list[Tensor]], torch.optim.Optimizer]


def training_row(
    setup: Setup, name: str, loss: Loss, optimizer: Optimizer, slot: str, first: Tree, batch: Tree, unit: str
) -> Row:
    """NAME.tl defines `loss`, `opt`, and the `slot` of the optimizer's state that averages the gradients."""
    steps = setup.size(4, 2)

    def train(objective: Loss, dtype: torch.dtype) -> Tree:
        weights = tree_map(lambda w: w.clone().requires_grad_(), first)
        opt, losses = optimizer(leaves(weights)), []
        for _ in range(steps):
            with torch.enable_grad():
                value = objective(weights, batch, dtype)
                value.backward()
            opt.step()
            opt.zero_grad()
            losses.append(value.detach())
        return torch.stack(losses), [opt.state[w][slot] for w in leaves(weights)]

    peers: dict[str, Work] = {
        EAGER: partial(train, loss, torch.bfloat16),
        COMPILED: partial(train, setup.compiled(loss), torch.bfloat16),
    }
    source = f"{program(name)}\nlet steps = {steps}\n{program('training')}"
    amount = (steps * batch["labels"].numel(), unit)
    return Row(source, peers, partial(train, loss, torch.float32), is_bf16=True, amount=amount)
