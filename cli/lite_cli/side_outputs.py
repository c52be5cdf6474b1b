"""What load_and_run's flags write and check beside a benchmark. None of it is timed."""

from pathlib import Path

import click
import numpy as np

import lite
from lite.errors import quoted
from lite.files import whole_file
from lite_cli.feeds import Feed
from lite_cli.options import Options
from lite_cli.pack import device_settings, settings_text


def observe(network: lite.Network, feeds: list[Feed], options: Options) -> None:
    texts = []
    wants_text = options.io_dump or options.io_dump_stdout or options.io_dump_stderr
    for number, feed in enumerate(feeds):
        if options.bin_out_dump:
            network.trace(feed, network.model.output_names).save_binary(
                options.bin_out_dump, number
            )
        if wants_text or options.bin_io_dump or options.range is not None:
            trace = network.trace(feed)
            texts.append(trace.text() if wants_text else "")
            if options.bin_io_dump:
                trace.save_binary(options.bin_io_dump)
            if options.range is not None:
                _check_range(trace, options.range)
    if options.io_dump:
        with whole_file(options.io_dump) as file:
            file.write("".join(texts).encode())
    for wanted, to_stderr in ((options.io_dump_stdout, False), (options.io_dump_stderr, True)):
        if wanted:
            click.echo("".join(texts), nl=False, err=to_stderr)
    if paths := [path for path in (options.profile, options.profile_host) if path]:
        profile = network.profile(feeds[0])
        for path in paths:
            profile.save(path)


def _check_range(trace: lite.Trace, limit: float) -> None:
    for name, values in trace.items():
        if (
            values.dtype.kind == "f"
            and not (largest := float(np.abs(values).max(initial=0))) <= limit
        ):
            raise lite.RunFailed(f"{quoted(name)} reaches {largest:g}, beyond the range {limit:g}")


def write_packed(network: lite.Network, options: Options) -> None:
    def content(path: str | None) -> bytes:
        return Path(path).read_bytes() if path else b""

    data, cipher = network.model.data, options.decryption
    if options.packed_model_dump:
        cache, sealed = content(options.pack_cache), options.pack_info_cryption
        if sealed in (None, "", "NONE"):
            text = settings_text(options.pack_info_json, options.compressed)
        else:
            text = content(options.pack_info_json)
        packed = lite.pack(data, text, cipher=cipher, settings_cipher=sealed, kernel_cache=cache)
        lite.Model(packed).save(options.packed_model_dump)
    if options.dump_fitting_model:
        text = settings_text(None, options.compressed, device_settings(network))
        lite.Model(lite.pack(data, text, cipher=cipher)).save(options.dump_fitting_model)
