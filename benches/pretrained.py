"""The CPU's rows for the example models, beside transformers."""

from functools import partial

import torch
import torch.nn.functional as F
from transformers import AutoModel, AutoModelForCausalLM, ResNetConfig, ResNetForImageClassification

from row import Row, Setup
from workloads import GPT2, IMAGES, MINILM, NEW_TOKENS, PROMPT, SENTENCES, gpt2_source, minilm_source, resnet18_source


def gpt2_row(_: Setup) -> Row:
    model, ids = AutoModelForCausalLM.from_pretrained(GPT2).eval(), torch.tensor([PROMPT])
    lengths = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
    work = partial(model.generate, ids, attention_mask=torch.ones_like(ids), do_sample=False, pad_token_id=0, **lengths)
    return Row(gpt2_source(NEW_TOKENS), {"transformers": work}, lambda: work()[0, len(PROMPT) :])


def minilm_row(_: Setup) -> Row:
    ids = torch.arange(1000, 1000 + SENTENCES[0] * SENTENCES[1]).reshape(SENTENCES)
    work = partial(AutoModel.from_pretrained(MINILM).eval(), ids)
    source = minilm_source(f"arange(1000, {1000 + ids.numel()}).reshape({SENTENCES})")
    return Row(
        source, {"transformers": work}, lambda: F.normalize(work().last_hidden_state.mean(1)), inputs={"ids": ids}
    )


def resnet18_row(_: Setup) -> Row:
    """The peer has the same layers with random weights, so the results are not compared."""
    sizes = {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512], "num_labels": 1000}
    model = ResNetForImageClassification(ResNetConfig(layer_type="basic", return_dict=False, **sizes)).eval()
    x = torch.randn(IMAGES)
    return Row(resnet18_source(f"randn({IMAGES})"), {"PyTorch": partial(model, x)}, None, inputs={"x": x}, model=model)


PRETRAINED_ROWS = {"gpt2": gpt2_row, "minilm": minilm_row, "resnet18": resnet18_row}
