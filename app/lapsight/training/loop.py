"""The one training loop that every recipe's stages run through."""

import math
import os
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader

from lapsight.errors import InputError
from lapsight.network.model import Network
from lapsight.training import losses
from lapsight.training.examples import Draw, Example, Examples
from lapsight.training.features import FeatureStore, Pass, frozen_parts
from lapsight.training.frames import LabelledFrames
from lapsight.training.progress import tracked
from lapsight.training.recipe import Stage
from lapsight.training.schedule import Schedule

_MOST_WORKERS = 8


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it; float16 on an older GPU; float32 on an older CPU."""
    if device.type == "cuda":
        supported = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        supported = torch.cpu._is_avx512_bf16_supported()
    half = torch.float16 if device.type == "cuda" and not supported else torch.bfloat16
    return torch.autocast(device.type, half, enabled=supported or device.type == "cuda")


def class_weights(data: LabelledFrames) -> Tensor:
    """The tool paper's N / (K * n_k)."""
    counts = np.sum([frame.present for frame in data.frames], axis=0).clip(1)
    return torch.tensor(len(data.frames) / (len(data.tools) * counts), dtype=torch.float32)


class StageRun:
    def __init__(self, network: Network, stage: Stage, data: LabelledFrames, seed: int) -> None:
        self._network, self._stage, self._data, self._seed = network, stage, data, seed
        self._device = device = network.backbone.mean.device
        self.schedule = Schedule(stage, data.frames, seed)
        weights = class_weights(data) if stage.class_weights else torch.ones(len(data.tools))
        self._class_weights = weights.to(device)
        width = (network.phase_backbone or network.backbone).width
        self.probe = nn.Parameter(torch.zeros(width, len(data.phases), device=device))
        groups = _learning_parts(network, stage)
        groups[0].append(self.probe)
        self._learning = [parameter for group in groups for parameter in group]
        options = [{"params": group, "weight_decay": stage.weight_decay} for group in groups]
        self.optimizer: torch.optim.Optimizer = (
            torch.optim.SGD(options, momentum=0.9)
            if stage.optimizer == "sgd"
            else torch.optim.AdamW(options, fused=True)
        )
        needs_scaling = mixed_precision(device).fast_dtype == torch.float16
        self._scaler = torch.GradScaler(device.type, enabled=needs_scaling)

    def steps(self, store: FeatureStore, start: int = 0) -> Iterator[dict[str, float]]:
        """Yields each step's losses. From `start`, it goes on as if it had never stopped."""
        batches = islice(self.schedule.batches(), start, None)
        if start < self.schedule.steps and self._fill(store):
            passes = (store.get(self._network, [draw.frame for draw in each]) for each in batches)
            return self._learn(passes, start)
        return self._learn(self._from_pictures(batches), start)

    def _learn(self, passes: Iterable[Pass], start: int) -> Iterator[dict[str, float]]:
        peaks = self._stage.learning_rates.values()
        for step, computed in enumerate(passes, start):
            torch.manual_seed(self._seed + step)
            for group, peak in zip(self.optimizer.param_groups, peaks, strict=True):
                group["lr"] = peak * self.schedule.rate_factor(step)
            terms = self._loss_terms(computed, step)
            self._scaler.scale(torch.stack(list(terms.values())).sum()).backward()
            if self._stage.max_gradient_norm:
                self._scaler.unscale_(self.optimizer)
                torch.nn.utils.clip_grad_norm_(self._learning, self._stage.max_gradient_norm)
            self._scaler.step(self.optimizer)
            self._scaler.update()
            self.optimizer.zero_grad()
            values = {name: term.item() for name, term in terms.items()}
            if not math.isfinite(sum(values.values())):
                raise InputError(
                    f"Stage {self._stage.name!r} diverged at step {step}. Lower its learning rates."
                )
            yield values
        self._network.eval()

    def _fill(self, store: FeatureStore) -> bool:
        parts = frozen_parts(self._network, self._stage)
        drawn = (draw.frame for batch in self.schedule.batches() for draw in batch)
        lacking = store.lacking(parts, self._data.frames, drawn if parts else ())
        size = self._stage.batch_size
        if groups := [lacking[at : at + size] for at in range(0, len(lacking), size)]:
            passes = self._from_pictures([Draw(row, None) for row in rows] for rows in groups)
            for rows, computed in zip(tracked(groups, "Frozen layers"), passes, strict=True):
                with torch.no_grad(), mixed_precision(self._device):
                    if not store.put(rows, computed):
                        return False
        return bool(parts)

    def _from_pictures(self, batches: Iterable[list[Draw]]) -> Iterator[Pass]:
        on_gpu = self._device.type == "cuda"
        loader = DataLoader(
            Examples(self._data.frames, self._network.manifest.input_size),
            batch_sampler=batches,  # type: ignore[arg-type]
            num_workers=min(os.cpu_count() or 1, _MOST_WORKERS) if on_gpu else 0,
            pin_memory=on_gpu,
        )
        for on_host in loader:
            batch = Example(*(tensor.to(self._device, non_blocking=True) for tensor in on_host))
            yield Pass(self._network, batch, {})

    def _loss_terms(self, computed: Pass, step: int) -> dict[str, Tensor]:
        weights, batch, terms = self._stage.losses, computed.batch, {}
        with mixed_precision(self._device):
            wants_tools = weights.presence or weights.absence or weights.boxes
            tools = computed.tools if wants_tools else None
            phase = computed.phase if weights.phase or weights.contrastive else None
            summary = computed.summary if weights.backbone_phase else None
        if tools is not None:
            logits = tools.logits
            if tools.class_maps is not None:
                maps, last = tools.class_maps.flatten(2), self._network.manifest.tool_head
                pooled = self.schedule.pooled_cells(step, maps.shape[2], last.pooled_cells)
                logits = maps.topk(pooled).values.mean(-1)
                if weights.absence:
                    terms["absence"] = weights.absence * losses.absence_loss(maps, batch.present)
            presence = losses.presence_loss(logits, batch.present, self._class_weights)
            terms["presence"] = weights.presence * presence
            if weights.boxes:
                terms |= {k: weights.boxes * v for k, v in losses.box_losses(tools, batch).items()}

        def add_phase_loss(name: str, logits: Tensor) -> None:
            loss = losses.phase_loss(logits, batch.phase, self._stage.phase_smoothing)
            terms[name] = getattr(weights, name) * loss

        if summary is not None:
            add_phase_loss("backbone_phase", summary[:, 0].float() @ self.probe)
        if phase is not None and (model := self._network.phase_model) is not None:
            if weights.phase:
                add_phase_loss("phase", phase.logits)
            if weights.contrastive:
                add_phase_loss("contrastive", model.contrast(phase.image_embedding.float()))
        return terms


def _learning_parts(network: Network, stage: Stage) -> list[list[nn.Parameter]]:
    """Also freezes the parts that this stage leaves alone, with their dropout and batch norms."""
    network.eval().requires_grad_(False)
    groups = []
    for part in stage.learning_rates:
        try:
            module = network.get_submodule(part).train()
        except AttributeError:
            raise InputError(f"Stage {stage.name!r} trains {part!r}, which is not built.") from None
        taken = [
            parameter
            for name, parameter in module.named_parameters(part)
            if name not in network.published and not parameter.requires_grad
        ]
        if not taken:
            raise InputError(f"Stage {stage.name!r} trains {part!r}, whose tuning is frozen.")
        for parameter in taken:
            parameter.requires_grad_()
        groups.append(taken)
    return groups
