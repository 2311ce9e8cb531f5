"""The one training loop that every recipe's stages run through."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from lapsight.errors import InputError
from lapsight.network.model import Network
from lapsight.training import losses
from lapsight.training.examples import Draw, Example, Examples, balanced_shares, epoch_order
from lapsight.training.frames import LabelledFrames
from lapsight.training.recipe import Stage

OnStep = Callable[[int, dict[str, float]], None]


def count_steps(stage: Stage, frames: int) -> int:
    return max(1, round(stage.epochs * frames / stage.batch_size))


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it: it needs no loss scaling, and emulating it is slow."""
    if device.type == "cuda":
        supported = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        supported = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=supported)


def run_stage(
    network: Network, stage: Stage, data: LabelledFrames, seed: int, on_step: OnStep
) -> None:
    device = network.backbone.mean.device
    steps = count_steps(stage, len(data.frames))
    optimizer = _optimizer(network, stage)
    peak_rates = [group["lr"] for group in optimizer.param_groups]
    learning = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    class_weights = _class_weights(data, stage).to(device)
    loader = DataLoader(
        Examples(data.frames, network.manifest.input_size),
        batch_sampler=list(_batches(data, stage, steps, seed)),  # type: ignore[arg-type]
        num_workers=8 if device.type == "cuda" else 0,
    )
    for step, on_host in enumerate(loader):
        torch.manual_seed(seed + step)
        batch = Example(*(tensor.to(device) for tensor in on_host))
        for group, peak in zip(optimizer.param_groups, peak_rates, strict=True):
            group["lr"] = peak * _rate_factor(stage, step, steps)
        terms = _loss_terms(network, batch, stage, class_weights)
        torch.stack(list(terms.values())).sum().backward()
        if stage.max_gradient_norm:
            torch.nn.utils.clip_grad_norm_(learning, stage.max_gradient_norm)
        optimizer.step()
        optimizer.zero_grad()
        on_step(step + 1, {name: term.item() for name, term in terms.items()})
    network.eval()


def _loss_terms(
    network: Network, batch: Example, stage: Stage, class_weights: Tensor
) -> dict[str, Tensor]:
    weights, terms = stage.losses, {}
    with mixed_precision(batch.pixels.device):
        _, tools, phase = network(batch.pixels)
    if weights.presence:
        presence = losses.presence_loss(tools.logits, batch.present, class_weights)
        terms["presence"] = weights.presence * presence
    if weights.boxes and tools.boxes is not None:
        terms |= {k: weights.boxes * v for k, v in losses.box_losses(tools, batch).items()}
    if phase is not None and network.phase_model is not None:
        if weights.phase:
            loss = losses.phase_loss(phase.logits, batch.phase, stage.phase_smoothing)
            terms["phase"] = weights.phase * loss
        if weights.contrastive and network.phase_model.text_encoder is not None:
            similarities = network.phase_model.contrast(phase.image_embedding.float())
            loss = losses.phase_loss(similarities, batch.phase, stage.phase_smoothing)
            terms["contrastive"] = weights.contrastive * loss
    return terms


def _optimizer(network: Network, stage: Stage) -> torch.optim.Optimizer:
    """Also freezes the parts that this stage leaves alone, with their dropout and batch norms."""
    network.eval().requires_grad_(False)
    groups = []
    for part, rate in stage.learning_rates.items():
        try:
            module = network.get_submodule(part).train()
        except AttributeError:
            raise InputError(f"Stage {stage.name!r} trains {part!r}, which is not built.") from None
        taken = [
            parameter.requires_grad_()
            for name, parameter in module.named_parameters(part)
            if name not in network.published and not parameter.requires_grad
        ]
        groups.append({"params": taken, "lr": rate, "weight_decay": stage.weight_decay})
    if stage.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=0.9)
    return torch.optim.AdamW(groups, fused=True)


def _rate_factor(stage: Stage, step: int, steps: int) -> float:
    if step < stage.warmup_steps:
        return (step + 1) / stage.warmup_steps
    done = (step - stage.warmup_steps) / (steps - stage.warmup_steps)
    factors = {"cosine": (1 + math.cos(math.pi * done)) / 2, "linear": 1 - done, "constant": 1}
    return stage.final_rate + (1 - stage.final_rate) * factors[stage.schedule]


def _class_weights(data: LabelledFrames, stage: Stage) -> Tensor:
    if not stage.class_weights:
        return torch.ones(len(data.tools))
    counts = np.sum([frame.present for frame in data.frames], axis=0).clip(1)
    return torch.tensor(len(data.frames) / (len(data.tools) * counts), dtype=torch.float32)


def _batches(data: LabelledFrames, stage: Stage, steps: int, seed: int) -> Iterator[list[Draw]]:
    rng = np.random.default_rng(seed)
    shares = balanced_shares(data.frames) if stage.balance else None
    waiting = np.zeros(0, np.int64)
    for _ in range(steps):
        while len(waiting) < stage.batch_size:
            waiting = np.append(waiting, epoch_order(len(data.frames), shares, rng))
        chosen, waiting = waiting[: stage.batch_size], waiting[stage.batch_size :]
        yield [Draw(int(i), int(rng.integers(2**62)) if stage.augment else None) for i in chosen]
