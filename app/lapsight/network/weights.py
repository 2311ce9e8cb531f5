"""A network to a bundle's files, and back."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from lapsight.errors import BundleError
from lapsight.network import pretrained
from lapsight.network.bundle import MANIFEST_FILE, WEIGHTS_FILE, Bundle, backbones_of
from lapsight.network.model import Network

_RANGES = "int8_ranges."


def save_bundle(network: Network, folder: Path, backbone_folders: Mapping[str, Path]) -> Bundle:
    """Store what training changed. A backbone that no hub holds is copied in whole."""
    folder.mkdir(parents=True, exist_ok=True)
    for spec in backbones_of(network.manifest):
        if spec.revision is None:
            pretrained.copy_into(folder, spec, backbone_folders[spec.sha256])
    tensors = {
        name: _for_storage(tensor)
        for name, tensor in network.state_dict(keep_vars=True).items()
        if name not in network.published
    }
    tensors |= {_RANGES + name: _for_storage(ends) for name, ends in network.int8_ranges.items()}
    (folder / WEIGHTS_FILE).write_bytes(save(tensors))
    (folder / MANIFEST_FILE).write_text(network.manifest.model_dump_json(indent=2) + "\n", "utf-8")
    return Bundle.open(folder)


def load_network(bundle: Bundle) -> Network:
    network = Network(bundle.manifest, bundle.backbone_folders())
    damaged = f"{bundle.folder / WEIGHTS_FILE} does not fit its manifest. Copy the bundle again."
    try:
        tensors = load_file(bundle.folder / WEIGHTS_FILE)
        for name in [name for name in tensors if name.startswith(_RANGES)]:
            network.int8_ranges[name.removeprefix(_RANGES)] = tensors.pop(name)
        missing, unexpected = network.load_state_dict(tensors, strict=False)
    except (SafetensorError, RuntimeError) as error:
        raise BundleError(damaged) from error
    # A layer that the file lacks would otherwise answer from its random start.
    if unexpected or set(missing) - network.published:
        raise BundleError(damaged)
    return network.eval().requires_grad_(False)


def _for_storage(tensor: Tensor) -> Tensor:
    """Half precision is plenty for learnt weights, but not for statistics such as variances."""
    kind = torch.float16 if isinstance(tensor, nn.Parameter) else tensor.dtype
    return tensor.detach().to("cpu", kind, copy=True).contiguous()
