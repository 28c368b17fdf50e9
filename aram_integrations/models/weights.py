"""Load a checkpoint into its stock class. The peak is the weights, plus one tensor."""

import re
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from aram_integrations.errors import InsufficientMemoryError, ModelError
from aram_integrations.models.adapters import Adapter
from aram_integrations.models.attention import IMPLEMENTATION
from aram_integrations.models.checkpoint import Checkpoint
from aram_integrations.models.files import WEIGHTS, fetch
from aram_integrations.models.hardware import free_memory, release_freed_memory
from aram_integrations.models.linear import BYTES_A_WEIGHT, can_quantize, fastest, fastest_head
from aram_integrations.models.runner import ModelRunner
from aram_integrations.models.tensors import read_tensors


def load_runner(
    checkpoint: Checkpoint,
    adapter: str | None,
    device: torch.device,
    dtype: torch.dtype,
    quantization: str | None,
) -> ModelRunner:
    """Load the weights. A missing or unexpected one is an error."""
    model = skeleton(checkpoint, dtype)
    needed, free = weight_bytes(model, quantization), free_memory(device)
    if needed > free:
        raise InsufficientMemoryError(
            f"{checkpoint.name} needs {needed / 1e9:.1f} GB, and {device} has {free / 1e9:.1f} GB "
            'free. Try quantization="4bit", another device or a smaller model.'
        )
    name = adapter or checkpoint.adapter
    tuning = Adapter(name, checkpoint.family.renames) if name else None
    loader = _Loader(model, device, quantization, tuning)
    folder = fetch(checkpoint.source, WEIGHTS, checkpoint.revision)
    try:
        family = checkpoint.family
        for key, tensor in read_tensors(folder, model, family.renames, family.unused_weights):
            loader.place(key, tensor)
    except (OSError, SafetensorError) as error:
        raise ModelError(f"Cannot read the weights of {checkpoint.name}: {error}") from error
    for kind, names in loader.faults().items():
        if names:
            raise ModelError(
                f"{checkpoint.name} does not match its config.json: {len(names)} {kind} weights, "
                f"such as {min(names)}. Download it again."
            )
    return checkpoint.family.runner(loader.finish())


def skeleton(checkpoint: Checkpoint, dtype: torch.dtype) -> Any:
    """Build the stock model with no memory behind it."""
    with torch.device("meta"):
        model = checkpoint.stock_class._from_config(
            checkpoint.config, dtype=dtype, attn_implementation=IMPLEMENTATION
        )
    checkpoint.family.adapt(model)
    return model.eval().requires_grad_(False)


def _linears(model: Any) -> dict[str, nn.Linear]:
    """Return the linear layers to swap, by their weights' names. The head stays whole."""
    head = model.get_output_embeddings()
    return {
        f"{path}.weight": layer
        for path, layer in model.named_modules()
        if type(layer) is nn.Linear and layer is not head
    }


def weight_bytes(model: Any, quantization: str | None) -> float:
    """Return the size in memory of a skeleton's weights."""
    linears = _linears(model).values() if quantization else ()
    small = {id(layer.weight) for layer in linears if can_quantize(layer)}
    return sum(
        w.numel() * BYTES_A_WEIGHT[quantization] if quantization and id(w) in small else w.nbytes
        for w in model.parameters()
    )


class _Loader:
    """Fills a skeleton. Each linear layer takes its final form as soon as it is whole."""

    def __init__(
        self, model: Any, device: torch.device, quantization: str | None, adapter: Adapter | None
    ) -> None:
        self._model, self._device, self._quantization = model, device, quantization
        self._adapter = adapter
        self._blanks: dict[str, Tensor] = model.state_dict(keep_vars=True)
        self._linears = _linears(model)
        self._inner = set(self._linears)
        self._tied: dict[int, list[str]] = {}
        for key, blank in self._blanks.items():
            self._tied.setdefault(id(blank), []).append(key)
        self._loaded: set[str] = set()
        self._unexpected: set[str] = set()
        self._mismatched: set[str] = set()
        self._precise = model._get_dtype_plan(model.dtype)
        for key, buffer in model.named_buffers():
            if key not in self._blanks:  # Such as rotary frequencies, which are computed.
                self._set(key, torch.empty_like(buffer, device=device))
        model.initialize_weights()

    def place(self, key: str, tensor: Tensor) -> None:
        """Put one tensor in its place, and in those that are tied to it and still empty."""
        if (blank := self._blanks.get(key)) is None:
            ignored = [*(self._model._keys_to_ignore_on_load_unexpected or ()), r"\.inv_freq$"]
            if not any(re.search(pattern, key) for pattern in ignored):
                self._unexpected.add(key)
            return
        if tensor.shape != blank.shape:
            self._mismatched.add(key)
            return
        tensor = self._adapter.merged(key, tensor) if self._adapter else tensor
        precise = any(re.search(pattern, key) for pattern in self._precise)
        tensor = tensor.to(torch.float32 if precise else blank.dtype).to(self._device)
        if key in self._loaded and (key in self._inner or tensor.equal(self._get(key))):
            return  # A tied weight that is stored twice.
        keys = [key, *(name for name in self._tied[id(blank)] if name not in self._loaded)]
        for name in keys:
            self._set(name, tensor)
        self._loaded.update(keys)
        if not (self._adapter and self._adapter.needs_peft):
            self._swap(keys)

    def faults(self) -> dict[str, set[str]]:
        """Name the weights that are wrong, by kind."""
        missing = self._blanks.keys() - self._loaded - self._mismatched
        return {"missing": missing, "unexpected": self._unexpected, "mismatched": self._mismatched}

    def finish(self) -> Any:
        """Return the model."""
        if self._adapter:
            self._adapter.finish(self._model)
        for key in list(self._linears):
            self._swap([key])
        head = self._model.get_output_embeddings()
        for path, layer in list(self._model.named_modules()):
            if layer is head and type(layer) is nn.Linear:
                self._model.set_submodule(path, fastest_head(layer))
        return self._model

    def _swap(self, keys: list[str]) -> None:
        """Swap the layers that share a weight. One that still lacks its bias waits for the end."""
        layers = {key: self._linears[key] for key in keys if key in self._linears}
        if not layers or any(w.is_meta for layer in layers.values() for w in layer.parameters()):
            return
        fast = fastest(next(iter(layers.values())), self._quantization)
        for key in layers:
            self._model.set_submodule(key.removesuffix(".weight"), fast)
            del self._linears[key]
        release_freed_memory()

    def _get(self, key: str) -> Any:
        path, _, name = key.rpartition(".")
        return getattr(self._model.get_submodule(path), name)

    def _set(self, key: str, tensor: Tensor) -> None:
        path, _, name = key.rpartition(".")
        if isinstance(self._get(key), nn.Parameter):
            tensor = nn.Parameter(tensor, requires_grad=False)
        setattr(self._model.get_submodule(path), name, tensor)
