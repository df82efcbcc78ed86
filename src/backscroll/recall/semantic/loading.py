"""Finding a model in a folder or on the Hugging Face hub, and loading it once for the whole process."""

import json
import logging
import time
from contextlib import suppress
from http import HTTPStatus
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from backscroll.errors import InvalidInput
from backscroll.forks import ForkSafeLock

if TYPE_CHECKING:
    from backscroll.recall.semantic.encoders import Encoder

_STATIC_WEIGHTS = ("model.safetensors",)
_ONNX_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_RETRY_SECONDS = 300

_log = logging.getLogger("backscroll")
_lock = ForkSafeLock()
_loaded: dict[str, "Encoder"] = {}
_next_try: dict[str, float] = {}


def has_extra() -> bool:
    return find_spec("model2vec_rs") is not None


def check_extra() -> None:
    if not has_extra():
        raise InvalidInput('semantic needs its extra: in the clone, run pip install ".[semantic]"')


def load(model: str) -> "Encoder":
    """Downloads it, unless it is a folder or in the hub's cache."""
    if model not in _loaded:
        check_extra()
        try:
            folder, weights = _on_disk(model) or _files_of(model, may_download=True)
            with _lock:
                _loaded[model] = _loaded.get(model) or _encoder(folder, weights)
        except Exception as error:  # the hub's client and the runtimes have no base class in common
            cause = (str(error.__cause__ or error).strip() or type(error).__name__).splitlines()[0]
            raise InvalidInput(f"semantic_model {model!r} cannot be loaded: {cause}") from error
    return _loaded[model]


def try_to_load(model: str, *, may_download: bool) -> "Encoder | None":
    """A failure is logged, and the model is then left alone for some minutes."""
    if model not in _loaded and time.monotonic() >= _next_try.get(model, 0) and (may_download or is_on_disk(model)):
        try:
            load(model)
        except InvalidInput as error:
            _next_try[model] = time.monotonic() + _RETRY_SECONDS
            _log.warning("Search goes by words alone: %s", error)
    return _loaded.get(model)


def if_loaded(model: str) -> "Encoder | None":
    """For a search, which holds a transaction and a store's thread, and so must never wait for a model."""
    return _loaded.get(model)


def is_on_disk(model: str) -> bool:
    return _on_disk(model) is not None


def _on_disk(model: str) -> tuple[Path, Path] | None:
    with suppress(Exception):  # `load` will say what is wrong
        return _files_of(model, may_download=False)
    return None


def _files_of(model: str, *, may_download: bool) -> tuple[Path, Path]:
    """The model's folder and its weights. Only these are fetched: a repository may hold many variants."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    folder = Path(model).expanduser()
    is_folder = folder.is_dir() or folder.is_absolute() or model.startswith(".")

    def first_of(*names: str) -> Path:
        for name in names:
            try:
                if not is_folder:
                    return Path(hf_hub_download(model, name, local_files_only=not may_download))
                if (folder / name).is_file():
                    return folder / name
            except EntryNotFoundError as error:
                status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
                if may_download and isinstance(error, LocalEntryNotFoundError) and status != HTTPStatus.NOT_FOUND:
                    raise  # the hub cannot be reached
        raise FileNotFoundError(f"it has no {' or '.join(names)}; a Model2Vec or ONNX model is needed")

    config = first_of("config.json")
    first_of("tokenizer.json")
    settings = json.loads(config.read_bytes())
    is_transformer = "num_hidden_layers" in settings or "n_layers" in settings
    if is_transformer and not find_spec("onnxruntime"):
        raise ImportError("a transformer needs onnxruntime, which is not installed here; a static model does not")
    return config.parent, first_of(*(_ONNX_WEIGHTS if is_transformer else _STATIC_WEIGHTS))


def _encoder(folder: Path, weights: Path) -> "Encoder":
    from backscroll.recall.semantic.encoders import OnnxEncoder, StaticEncoder

    encoder = (OnnxEncoder if weights.suffix == ".onnx" else StaticEncoder)(folder, weights)
    encoder.encode("a model that loads may still want other inputs")
    return encoder
