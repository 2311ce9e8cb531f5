"""The whole network: one backbone pass, and every answer read off its tokens."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lapsight.network.backbone import Backbone, Tokens
from lapsight.network.in_body import BodyGate
from lapsight.network.manifest import Manifest
from lapsight.network.phase_model import PhaseModel, PhaseOutputs, summarise
from lapsight.network.tool_heads import ClassMapHead, PooledHead, ToolOutputs


class Outputs(NamedTuple):
    tokens: Tokens
    tools: ToolOutputs
    phase: PhaseOutputs | None


class Network(nn.Module):
    tool_scale: Tensor
    tool_shift: Tensor
    phase_scale: Tensor

    def __init__(self, manifest: Manifest, backbone_folders: Mapping[str, Path]) -> None:
        """`backbone_folders` holds each backbone's published files under its checksum."""
        super().__init__()
        self.manifest = manifest
        head, phase, tools = manifest.tool_head, manifest.phase_model, len(manifest.tools)
        self.backbone = Backbone(manifest.backbone, backbone_folders[manifest.backbone.sha256])
        self.tool_head: ClassMapHead | PooledHead = (
            ClassMapHead(head, self.backbone.width, tools)
            if head.kind == "class_maps"
            else PooledHead(self.backbone.width, tools, self.backbone.pooled_norm)
        )
        self.phase_backbone: Backbone | None = None
        self.phase_model: PhaseModel | None = None
        if phase is not None:
            if phase.backbone is not None:
                folder = backbone_folders[phase.backbone.sha256]
                self.phase_backbone = Backbone(phase.backbone, folder)
            width = (self.phase_backbone or self.backbone).width
            self.phase_model = PhaseModel(phase, width, tools, len(manifest.phases))
        self.body_gate = BodyGate(self.backbone.width)
        # Calibration, which serving applies to the logits and training never sees.
        self.register_buffer("tool_scale", torch.ones(tools))
        self.register_buffer("tool_shift", torch.zeros(tools))
        self.register_buffer("phase_scale", torch.ones(1))
        self.int8_ranges: dict[str, Tensor] = {}
        """For each layer that may run in int8, the lowest and highest value of each channel."""
        self.published = frozenset(
            name
            for name, parameter in self.named_parameters(remove_duplicate=False)
            if not parameter.requires_grad
        )
        """Parameters that training never changes, which a bundle leaves to the backbone's files."""

    @property
    def backbones(self) -> list[Backbone]:
        return [each for each in (self.backbone, self.phase_backbone) if each is not None]

    def forward(self, pixels: Tensor) -> Outputs:
        """`pixels` are views: (batch, height, width, RGB), from 0 to 255."""
        tokens = self.backbone(pixels, self.manifest.tool_head.earlier_blocks)
        tools = self.tool_head(tokens)
        if self.phase_model is None:
            return Outputs(tokens, tools, None)
        phase_tokens = tokens if self.phase_backbone is None else self.phase_backbone(pixels)
        # Detached, so that the phase loss can't bend a tool's probability into a phase cue.
        probabilities = torch.sigmoid(tools.logits).detach()
        return Outputs(tokens, tools, self.phase_model(summarise(phase_tokens), probabilities))
