"""Opens an uploaded weights file. Only a worker may: a state dict is a pickle."""

import io

import torch
from torch import nn

SAFETENSORS_HEADER = slice(8, 9)


def load_weights(model: nn.Module, content: bytes) -> None:
    if content[SAFETENSORS_HEADER] == b"{":
        import safetensors.torch

        state = safetensors.torch.load(content)
    else:
        state = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    model.load_state_dict(state)
