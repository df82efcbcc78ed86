"""Turning text into vectors, with a static Model2Vec model or a sentence transformer in ONNX."""

import hashlib
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backscroll.history.quoting import well_formed

_MOST_TOKENS = 256  # what small sentence transformers were trained on


class Encoder(ABC):
    def __init__(self, weights: Path) -> None:
        size = weights.stat().st_size
        with weights.open("rb") as file:
            file.seek(size // 2)
            # Not its name: a folder may be moved, or filled with another model.
            self.id = f"{size}-{hashlib.sha256(file.read(2**20)).hexdigest()[:16]}"

    def encode(self, text: str) -> bytes | None:
        """One signed byte for each dimension, or None if the model knows nothing in the text."""
        vector = self._vector(well_formed(text)).astype(np.float32)
        largest = np.abs(vector).max()
        return np.rint(vector / largest * 127).astype(np.int8).tobytes() if largest > 0 else None

    @abstractmethod
    def _vector(self, text: str) -> NDArray[Any]: ...


class StaticEncoder(Encoder):
    """Run by Model2Vec's core in Rust, which lets other threads run while it loads. Its Python wrapper does not."""

    def __init__(self, folder: Path, weights: Path) -> None:
        from model2vec_rs import StaticModel

        super().__init__(weights)
        self._model = StaticModel.from_pretrained(folder)

    def _vector(self, text: str) -> NDArray[Any]:
        return self._model.encode(text, max_length=None)


class OnnxEncoder(Encoder):
    """The mean of the tokens' vectors. It runs on one thread, so as to stay out of the agent's way."""

    def __init__(self, folder: Path, weights: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        super().__init__(weights)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MOST_TOKENS)
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._model = onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])

    def _vector(self, text: str) -> NDArray[Any]:
        tokens = self._tokenizer.encode(text)
        known = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask, "token_type_ids": tokens.type_ids}
        inputs = {wanted.name: np.array([known[wanted.name]], np.int64) for wanted in self._model.get_inputs()}
        return np.asarray(np.atleast_2d(self._model.run(None, inputs)[0][0]).mean(axis=0))
