#!/usr/bin/env python3
"""Times SmolLM2-135M beside llama.cpp with the same weights, in bf16 and quantized to 8 and 4 bits.

`decode` takes 64 tokens one at a time, and `prompt` 512 at once. It needs `pip install gguf llama-cpp-python` beside
the other benchmarks' packages. That builds llama.cpp for this processor, which a prebuilt one is not.
"""

import ctypes
import json
import os
import statistics
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import llama_cpp
import safetensors.torch
from huggingface_hub import hf_hub_download

from timing import ROOT, Tl, best_of, milliseconds, options_for, parse, peer, print_heading, print_row

REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"
FORMATS = {16: gguf.GGMLQuantizationType.BF16, 8: gguf.GGMLQuantizationType.Q8_0, 4: gguf.GGMLQuantizationType.Q4_0}
BATCHES = {"decode": [[1000 + step] for step in range(64)], "prompt": [list(range(1000, 1512))]}
PARTS = [f"{task}_{bits}" for task in BATCHES for bits in FORMATS]


def hub_json(name: str) -> Any:
    return json.loads(Path(hf_hub_download(REPO, name)).read_text())


def write_gguf(path: Path, bits: int) -> None:
    config, words = hub_json("config.json"), hub_json("tokenizer.json")["model"]
    file = gguf.GGUFWriter(path, "llama")
    file.add_block_count(config["num_hidden_layers"])
    file.add_context_length(config["max_position_embeddings"])
    file.add_embedding_length(config["hidden_size"])
    file.add_feed_forward_length(config["intermediate_size"])
    file.add_head_count(config["num_attention_heads"])
    file.add_head_count_kv(config["num_key_value_heads"])
    file.add_rope_freq_base(config["rope_theta"])
    file.add_layer_norm_rms_eps(config["rms_norm_eps"])
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre("smollm")
    file.add_token_list(sorted(words["vocab"], key=words["vocab"].get))
    file.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in words["merges"]])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    # The rows of Q and K are left in their order, which changes the logits but not the time.
    for key, weight in safetensors.torch.load_file(hf_hub_download(REPO, "model.safetensors")).items():
        kind = FORMATS[bits] if weight.ndim == 2 else gguf.GGMLQuantizationType.F32
        codes = gguf.quantize(weight.float().numpy(), kind)
        file.add_tensor(names.get_name(key, try_suffixes=[".weight"]), codes, raw_dtype=kind)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


def load_peer(folder: Path, bits: int) -> Any:
    path, threads = folder / f"{bits}.gguf", len(os.sched_getaffinity(0))
    if not path.exists():
        write_gguf(path, bits)
    return llama_cpp.Llama(str(path), n_ctx=512, n_threads=threads, n_threads_batch=threads, flash_attn=True, verbose=False)


def run_peer(model: Any, task: str) -> None:
    llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(model.ctx), True)
    for ids in BATCHES[task]:
        tokens = (ctypes.c_int32 * len(ids))(*ids)
        if llama_cpp.llama_decode(model.ctx, llama_cpp.llama_batch_get_one(tokens, len(ids))):
            raise RuntimeError("llama.cpp failed")


def main() -> None:
    options, ratios = parse(options_for(__doc__, PARTS, rounds=3), PARTS), []
    print_heading("Row", "tl, ms", "llama.cpp, ms", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        tl = Tl(options.tl, ["--gpu", "off", "--device", "cpu"], Path(folder))
        for part in options.parts:
            task, bits = part.split("_")
            source = (ROOT / "benches/smollm.tl").read_text() + f"let work = {task}"
            theirs = peer(partial(run_peer, load_peer(tl.folder, int(bits)), task))
            best = best_of(options.rounds, {"tl": tl.contender(source, [f"bits={bits}"]), "llama.cpp": theirs})
            ratios.append(best["llama.cpp"] / best["tl"])
            print_row(f"`{part}`", *map(milliseconds, best.values()), f"{ratios[-1]:.2f}")
    print_row("geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()
