"""What loading a model for search by meaning costs in memory, and how long it holds up other threads. Linux only."""

import argparse
import json
import random
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import save_file

from backscroll.recall.semantic import loading

TOKENS, DIMENSIONS = 500_353, 256


def write_stand_in(folder: Path) -> None:
    """A model of the default's shape: XLM-RoBERTa's tokenizer, filled up with made-up words, and random weights."""
    tokenizer = json.loads(Path(hf_hub_download("FacebookAI/xlm-roberta-base", "tokenizer.json")).read_bytes())
    vocabulary, chance = dict(tokenizer["model"]["vocab"]), random.Random(0)
    pieces = sorted(token for token in vocabulary if token.isascii() and token.isalpha() and len(token) < 6)
    while len(vocabulary) < TOKENS:
        vocabulary.setdefault("▁" + chance.choice(pieces) + chance.choice(pieces), -12.0)
    tokenizer["model"] |= {"type": "Unigram", "vocab": list(vocabulary.items())}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer | {"post_processor": None}))
    (folder / "config.json").write_text("{}")
    weights = np.random.default_rng(0).standard_normal((TOKENS, DIMENSIONS), dtype=np.float32)
    save_file({"embeddings": weights}, folder / "model.safetensors")


def measure(model: str) -> None:
    ticks = [time.monotonic()]
    with ThreadPoolExecutor() as pool:
        loaded = pool.submit(loading.load, model)
        while not loaded.done():
            time.sleep(0.002)
            ticks.append(time.monotonic())
    loaded.result()
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    held, peak = (int(status[name].split()[0]) / 1e6 for name in ("VmRSS", "VmHWM"))
    print(f"Loaded in {ticks[-1] - ticks[0]:.1f} s; another thread waited {np.diff(ticks).max():.2f} s at most")
    print(f"{held:.1f} GB held; {peak:.1f} GB at the peak")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", help="a hub name or a folder; by default, a stand-in of the default's shape")
    model = parser.parse_args().model
    with tempfile.TemporaryDirectory() as scratch:
        if model is None:
            with ProcessPoolExecutor(1) as pool:  # so that its memory is not counted
                pool.submit(write_stand_in, Path(scratch)).result()
        measure(model or scratch)


if __name__ == "__main__":
    main()
