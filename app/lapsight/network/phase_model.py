"""The phase paper's model: an encoder for the picture, one for text, and an MLP over both.

The text is a fixed description of each tool, weighted by its predicted probability. Descriptions
of the phases are only targets for the contrastive loss, so no label can reach a prediction.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from lapsight.network.backbone import Tokens
from lapsight.network.manifest import PhaseModelSpec

IMAGE_TOKENS = 5
_TEMPERATURE = 0.1


class PhaseOutputs(NamedTuple):
    logits: Tensor
    image_embedding: Tensor
    """The picture in the joint space."""


def summarise(tokens: Tokens) -> Tensor:
    """The CLS token and the mean patch of each quarter of the view: (batch, 5, width)."""
    patches = tokens.patches
    down, across = (_halves(int(count), patches) for count in patches.shape[1:3])
    # A product, since OpenVINO's adaptive pooling takes ten times as long.
    weights = (down[:, None, :, None] * across[:, None]).flatten(2).flatten(0, 1)
    return torch.cat([tokens.summary[:, None], weights @ patches.flatten(1, 2)], dim=1)


def _halves(count: int, like: Tensor) -> Tensor:
    """Weights that average each half. The middle one of an odd count is in both."""
    places = torch.arange(count, device=like.device)
    return torch.stack([places < count / 2, places >= count // 2]).to(like.dtype) / -(-count // 2)


class Encoder(nn.Module):
    """A transformer over a few tokens, ending in the paper's projection head."""

    def __init__(self, spec: PhaseModelSpec) -> None:
        super().__init__()
        width = spec.width
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(
                    width, spec.heads, 4 * width, batch_first=True, norm_first=True
                )
                for _ in range(spec.layers)
            )
        )
        self.projection = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Linear(width, width),
            nn.Linear(width, width),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        embedding: Tensor = self.projection(self.layers(tokens).mean(1))
        return embedding


class PhaseModel(nn.Module):
    tool_texts: Tensor
    phase_texts: Tensor

    def __init__(self, spec: PhaseModelSpec, token_width: int, tools: int, phases: int) -> None:
        super().__init__()
        self.variant = spec.variant
        self.register_buffer("tool_texts", torch.zeros(tools, spec.text_width))
        self.register_buffer("phase_texts", torch.zeros(phases, spec.text_width))
        self.image_input = nn.Sequential(nn.Dropout(0.1), nn.Linear(token_width, spec.width))
        self.positions = nn.Parameter(0.02 * torch.randn(IMAGE_TOKENS, spec.width))
        self.text_input = nn.Linear(spec.text_width, spec.width)
        self.image_encoder = Encoder(spec)
        self.text_encoder = Encoder(spec) if spec.variant == "two_encoders" else None
        joint_width = spec.width * (1 if self.text_encoder is None else 2)
        self.mlp = nn.Sequential(
            nn.Linear(joint_width, spec.width), nn.ReLU(), nn.Linear(spec.width, phases)
        )

    def forward(self, summary: Tensor, tool_probabilities: Tensor) -> PhaseOutputs:
        image = self.image_input(summary) + self.positions
        weights = tool_probabilities.to(self.tool_texts.dtype)[:, :, None]
        text = weights * self.text_input(self.tool_texts)
        if self.variant == "one_encoder":
            image = torch.cat([image, text], dim=1)
        joint = embedding = self.image_encoder(image)
        if self.text_encoder is not None:
            joint = torch.cat([embedding, self.text_encoder(text)], dim=1)
        return PhaseOutputs(self.mlp(joint).float(), embedding)

    def contrast(self, image_embedding: Tensor) -> Tensor:
        """Logits of each frame against the phase texts; in a batch the same text would repeat."""
        assert self.text_encoder is not None
        targets = self.text_encoder(self.text_input(self.phase_texts)[:, None])
        similarity = torch.cosine_similarity(image_embedding[:, None], targets[None], dim=-1)
        return similarity.float() / _TEMPERATURE
