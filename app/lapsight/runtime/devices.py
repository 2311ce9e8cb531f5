"""Picks the engine for this machine, importing only what that engine needs."""

from pathlib import Path

import joblib

from lapsight.errors import InputError
from lapsight.network.bundle import Bundle
from lapsight.runtime.engine import Engine
from lapsight.settings import Settings

# Asking torch takes seconds and hundreds of megabytes, so it is asked only if a driver is there.
_DRIVERS = ("/dev/nvidiactl", "/dev/dxg", "C:/Windows/System32/nvcuda.dll")


def usable_cores(settings: Settings) -> int:
    """joblib's count, unlike the standard library's, respects a container's quota."""
    return settings.threads or int(joblib.cpu_count())


def choose_device(settings: Settings) -> str:
    device = settings.device
    if device == "auto":
        return "cuda" if any(Path(path).exists() for path in _DRIVERS) and _gpus() else "cpu"
    if device != "cpu" and int(device.partition(":")[2] or 0) >= _gpus():
        raise InputError(
            f"LAPSIGHT_DEVICE is {device}, but torch sees no such GPU. "
            "Install a CUDA build of torch, or set it to cpu."
        )
    return device


def open_engine(bundle: Bundle, settings: Settings) -> Engine:
    device = choose_device(settings)
    if device == "cpu":
        from lapsight.runtime.cpu import CpuEngine, converted_model

        converted = converted_model(bundle, settings.cpu_precision, settings.cache_dir)
        return CpuEngine(converted, settings.cpu_precision, usable_cores(settings))

    from lapsight.network.weights import load_network
    from lapsight.runtime.cuda import CudaEngine
    from lapsight.runtime.graph import ServingGraph

    return CudaEngine(ServingGraph(load_network(bundle)), device)


def _gpus() -> int:
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0
