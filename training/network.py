"""ModernBERT with a trainable LoRA adapter, and its masked-diffusion loss."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from peft.helpers import disable_input_dtype_casting
from safetensors.torch import save_file
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AutoModelForMaskedLM

from aram_integrations.backbones.quantization import import_bitsandbytes
from aram_integrations.backbones.starter import BASE, BASE_REVISION
from training.batches import Batch

# 4.2 million weights, which are 8.5 MB in float16.
LORA = LoraConfig(r=20, lora_alpha=32, target_modules=r".*\.(Wqkv|Wo|Wi)")
# For a CPU: the backward pass stops at layer 5.
LIGHT_LORA = LoraConfig(r=24, lora_alpha=48, target_modules=r".*\.([5-9]|\d\d)\..*(Wqkv|Wo|Wi)")
# cuDNN is left out, because it compiles a kernel for every new shape.
KERNELS = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.MATH]


class Network:
    """The frozen base in float32, run in bfloat16."""

    def __init__(self, base: str, device: torch.device, lora: LoraConfig = LORA) -> None:
        self.device, self._lora = device, lora
        self.model: Any = AutoModelForMaskedLM.from_pretrained(
            base, revision=BASE_REVISION, dtype=torch.float32, attn_implementation="sdpa"
        )
        import_bitsandbytes()
        self.adapted = get_peft_model(self.model, replace(lora)).to(device).train()
        self.weights = [weight for weight in self.adapted.parameters() if weight.requires_grad]

    def tensor(self, array: Any) -> Tensor:
        """Send an array to the device, without waiting for the work that is queued there."""
        tensor = torch.from_numpy(array)
        pinned = tensor.pin_memory() if self.device.type == "cuda" else tensor
        return pinned.to(self.device, non_blocking=True)

    def losses(self, batch: Batch) -> Tensor:
        """Return the cross-entropy at each masked position."""
        tokens = self.tensor(batch.tokens)
        masks = self._attention_masks(self.tensor(batch.lengths), tokens.shape[1])
        with (
            torch.autocast(self.device.type, torch.bfloat16),
            disable_input_dtype_casting(self.adapted),
            sdpa_kernel(KERNELS),
        ):
            hidden = self.model.model(input_ids=tokens, attention_mask=masks).last_hidden_state
            masked = hidden.flatten(0, 1).index_select(0, self.tensor(batch.positions))
            logits = self.model.decoder(self.model.head(masked))
        targets = self.tensor(batch.targets)
        return torch.nn.functional.cross_entropy(logits.float(), targets, reduction="none")

    def _attention_masks(self, lengths: Tensor, width: int) -> dict[str, Tensor]:
        """Build the stock masks. The library's own code would wait for the device each step."""
        index = torch.arange(width, device=self.device)
        distance = (index[:, None] - index).abs()
        # Padding sees itself, so that no row is empty.
        full = (index < lengths[:, None, None, None]) | (distance == 0)  # (examples, 1, q, k)
        sliding = full & (distance <= self.model.config.local_attention // 2)
        return {
            name: torch.zeros_like(seen, dtype=torch.bfloat16).masked_fill_(~seen, -torch.inf)
            for name, seen in (("full_attention", full), ("sliding_attention", sliding))
        }

    def save_adapter(self, folder: Path) -> None:
        """Write the adapter in float16. PEFT's own method would also replace the model card."""
        state = get_peft_model_state_dict(self.adapted, save_embedding_layers=False)
        halves = {name: weight.half().cpu() for name, weight in state.items()}
        save_file(halves, folder / "adapter_model.safetensors", metadata={"format": "pt"})
        config = replace(
            self._lora, base_model_name_or_path=BASE, revision=BASE_REVISION, inference_mode=True
        )
        config.save_pretrained(str(folder))
