"""`lite-run pack`"""

import json
from collections.abc import Mapping
from typing import Any

import click

import lite
from lite.errors import quoted_path
from lite_cli.loading import read_json, spare_the_model, use_key
from lite_cli.options import Options
from lite_cli.reports import Report, progress


def device_settings(network: lite.Network) -> dict[str, Any]:
    kind, _, number = network.device.partition(":")
    threads = {"number_threads": network.threads} if kind == "cpu" else {}
    return {"device": {"type": kind.upper(), "device_id": int(number or 0), **threads}}


def settings_text(path: str | None, compressed: bool, more: Mapping[str, Any] = {}) -> bytes:
    """The JSON at `path`, with the fields that MegEngine Lite cannot do without."""
    document = read_json(path) if path else {}
    if not isinstance(document, dict):
        raise lite.InvalidInput(f"{quoted_path(path or '')} is no JSON object")
    needed = {"name": "model", "valid": True, "version": "1.13.0", "has_compression": compressed}
    return json.dumps(needed | document | dict(more)).encode()


def main(options: Options) -> None:
    if options.bare and (options.settings or not options.encrypt):
        raise click.UsageError("--bare needs --encrypt, and holds no --settings")
    if options.key_file and not options.encrypt:
        raise click.UsageError("--key-file needs --encrypt")
    spare_the_model(options, options.output)
    use_key(options)
    cipher = options.encrypt

    def sealed(data: bytes) -> bytes:
        return lite.encrypt(data, cipher) if cipher else data

    with progress("packing"):
        dump = lite.Model(options.model, compressed=options.compressed).data
        if dump.startswith(b"packed_model"):
            raise lite.InvalidInput(f"{quoted_path(options.model)} is packed already")
        if options.bare:
            result = lite.Model(sealed(dump), decryption=cipher, compressed=options.compressed)
        else:
            text = sealed(settings_text(options.settings, options.compressed))
            result = lite.Model(
                lite.pack(sealed(dump), text, cipher=cipher, settings_cipher=cipher)
            )
        result.save(options.output)  # only what has been read back is written
    report = Report(options.json)
    report.line(f"wrote {quoted_path(options.output)}")
    report.finish({"files": [options.output]})
