"""Finds a backbone's published weights: in the bundle, in the local cache, or on the hub."""

import hashlib
import shutil
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.errors import RemoteEntryNotFoundError

from lapsight.errors import BundleError
from lapsight.network.manifest import BackboneSpec

# BEiT is published only in the second form, which `transformers` reads as plain tensors.
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_CONFIG_FILE = "config.json"


def pin(spec: BackboneSpec) -> tuple[BackboneSpec, Path]:
    """Fetch what a recipe names, and record exactly which weights those are."""
    if Path(spec.name).is_dir():
        folder = Path(spec.name).resolve()
        pinned = {"name": folder.name, "revision": None}
    else:
        folder = _from_hub(spec)
        pinned = {"revision": folder.name}
    return spec.model_copy(update={**pinned, "sha256": _checksum(folder)}), folder


def locate(spec: BackboneSpec, bundle_folder: Path) -> Path:
    """The folder that holds the very weights that the bundle was trained on."""
    folder = _place_in(bundle_folder, spec)
    if not folder.is_dir():
        folder = _from_hub(spec)
    if _checksum(folder) != spec.sha256:
        raise BundleError(
            f"The weights of {spec.name} in {folder} are not those that the bundle was trained "
            "on. Delete that folder and fetch or copy it again."
        )
    return folder


def copy_into(bundle_folder: Path, spec: BackboneSpec, source: Path) -> None:
    target = _place_in(bundle_folder, spec)
    target.mkdir(parents=True, exist_ok=True)
    for file in (source / _CONFIG_FILE, _weights_in(source)):
        shutil.copyfile(file, target / file.name)


def _place_in(bundle_folder: Path, spec: BackboneSpec) -> Path:
    return bundle_folder / "backbones" / spec.sha256[:12]


def _from_hub(spec: BackboneSpec) -> Path:
    try:
        # A pinned revision that is already cached is found without touching the network.
        folder = Path(hf_hub_download(spec.name, _CONFIG_FILE, revision=spec.revision)).parent
        if not any(
            isinstance(try_to_load_from_cache(spec.name, file, revision=folder.name), str)
            for file in _WEIGHT_FILES
        ):
            try:
                hf_hub_download(spec.name, _WEIGHT_FILES[0], revision=folder.name)
            except RemoteEntryNotFoundError:
                hf_hub_download(spec.name, _WEIGHT_FILES[1], revision=folder.name)
    except Exception as error:
        raise BundleError(
            f"The backbone {spec.name} is not on this machine and could not be downloaded "
            f"({type(error).__name__}). On a machine with a network, run `lapsight pack FOLDER`, "
            "then copy that folder here and name it in LAPSIGHT_MODEL."
        ) from error
    return folder


def _weights_in(folder: Path) -> Path:
    for name in _WEIGHT_FILES:
        if (folder / name).is_file():
            return folder / name
    raise BundleError(f"{folder} holds no {_WEIGHT_FILES[0]}.")


def _checksum(folder: Path) -> str:
    with _weights_in(folder).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
