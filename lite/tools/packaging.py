"""Makes packed and encrypted models, in MegEngine Lite's own formats. Each is read back first."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from lite.errors import InvalidInput, UnsupportedModel, quoted_path
from lite.execution.engine import Engine
from lite.execution.hardware import devices
from lite.frontends.megengine.dump import ciphers
from lite.frontends.megengine.dump.container import PACKED
from lite.frontends.megengine.dump.packing import pack
from lite.frontends.megengine.dump.settings_schema import require_sound
from lite.inputs.labels import Labels
from lite.inputs.preprocessing import Preprocessing
from lite.inputs.texts import read_json
from lite.metadata import KEY
from lite.model import Model, loaded, self_contained, unchecked
from lite.network import Network
from lite.network.choices import tuning_for
from lite.network.shape_ranges import checked_ranges
from lite.settings import DEFAULT
from lite.tools.annotating import annotated, require_usable_metadata
from lite.tuning.record import Tuning, tuning_text


def set_built_in_key(key: bytes) -> None:
    for name in ciphers.BUILT_IN:
        ciphers.update_cipher(name, key=key)


def packable_devices() -> list[str]:
    """Lists the devices that work here, and that a packed model can ask for."""
    return [name for name in devices() if name.startswith(("cpu", "cuda"))]


def device_settings(network: Network) -> dict[str, Any]:
    kind, _, number = network.device.partition(":")
    threads = {"number_threads": network.threads} if kind == "cpu" else {}
    return {"device": {"type": kind.upper(), "device_id": int(number or 0), **threads}}


def read_settings(path: str | None) -> dict[str, Any]:
    document = read_json(path) if path else {}
    if not isinstance(document, dict):
        raise InvalidInput(f"{quoted_path(path or '')} is no JSON object")
    return document


def settings_text(model: Model, settings: Mapping[str, Any]) -> bytes:
    """Checks the settings, and gives their JSON with the fields that MegEngine Lite needs."""
    compressed = loaded(model).reading.compressed
    needed = {"name": "model", "valid": True, "version": "1.13.0", "has_compression": compressed}
    document = needed | dict(settings)
    others = {key: value for key, value in document.items() if key != KEY}
    require_sound(others, [info.name for info in model.inputs], model.output_names)
    try:
        return json.dumps(document, allow_nan=False).encode()
    except ValueError:
        raise InvalidInput("the settings hold NaN or an infinity, which JSON cannot") from None


def _plain_dump(model: Model) -> bytes:
    if model.data.startswith(PACKED):
        raise InvalidInput(f"{loaded(model).label} is packed already")
    return self_contained(model)[:]


def encrypted(model: Model, cipher: str) -> Model:
    """Returns the model as a bare encrypted dump. Whoever loads that must name the cipher."""
    data = ciphers.encrypt(_plain_dump(model), cipher)
    compressed, writer = loaded(model).reading.compressed, loaded(model).writer
    return unchecked(data, decryption=cipher, compressed=compressed, writer=writer)


def packed(
    model: Model,
    settings: Mapping[str, Any],
    cipher: str | None = None,
    *,
    pictures: Preprocessing | None = None,
    labels: Labels | None = None,
    picture_input: str | None = None,
    tuning: Tuning | str | None = None,
    shape_ranges: Collection[str] = (),
) -> Model:
    """Packs a plain model with its settings and lite's metadata. `cipher` encrypts all."""
    plain = _plain_dump(model)

    def pack_with(settings: Mapping[str, Any], cipher: str | None) -> Model:
        parts = [plain, settings_text(model, settings)]
        dump, text = (ciphers.encrypt(part, cipher) if cipher else part for part in parts)
        return _read_back(pack(dump, text, cipher=cipher, settings_cipher=cipher), model)

    if pictures or labels is not None or picture_input or tuning or shape_ranges:
        if KEY in settings or not settings.get("valid", True):
            why = f'have their own "{KEY}"' if KEY in settings else 'say that they are not "valid"'
            raise InvalidInput(
                f"the settings {why}, and cannot take picture options, labels, a tuning or ranges"
            )
        shaped = pack_with(settings, None) if "IO" in settings else model
        described = annotated(shaped, pictures, labels, picture_input)
        tuning, ranges = tuning_for(model, tuning), checked_ranges(described.inputs, shape_ranges)
        if tuning and tuning.cuda_graph and ranges:
            raise InvalidInput("the tuning has `cuda_graph`, which cannot go with `shape_ranges`")
        metadata = loaded(described).metadata.with_parts(
            tuning=tuning and json.loads(tuning_text(tuning)),
            shape_ranges={name: shapes for name, *shapes in ranges},
        )
    else:
        metadata = loaded(model).metadata
    if loaded(model).side_files:  # Putting them into the file changes its hash.
        metadata = metadata.with_parts(source_sha256=loaded(model).identities[0])
    result = pack_with({**({KEY: metadata.entry} if metadata.entry else {}), **settings}, cipher)
    require_usable_metadata(result)
    _require_usable_ranges(result)
    return result


def _read_back(data: bytes, model: Model) -> Model:
    """Opens the pack of `model`. If it sets other input shapes, they must suit every operator."""
    result = unchecked(data, writer=loaded(model).writer)
    if result.inputs != model.inputs:
        try:
            _ = result.outputs
        except UnsupportedModel as error:
            raise InvalidInput(f"with the input shapes of the settings, lite {error}") from None
    return result


def _require_usable_ranges(model: Model) -> None:
    ranges = checked_ranges(model.inputs, model.shape_ranges)
    for shapes in list(zip(*ranges, strict=True))[1:]:
        Engine(loaded(model).graph, DEFAULT).compile_checked(shapes)


def packed_as_it_is(
    model: Model, settings: bytes, settings_cipher: str | None = None, kernel_cache: bytes = b""
) -> Model:
    """Packs the file's own bytes, and names the cipher that they were read with."""
    names = {"cipher": loaded(model).reading.decryption, "settings_cipher": settings_cipher}
    data = pack(self_contained(model)[:], settings, **names, kernel_cache=kernel_cache)
    return _read_back(data, model)
