"""Writes and checks what load_and_run's flags ask for beside a benchmark. None of it is timed."""

from pathlib import Path

import click

import lite
from lite.files import whole_file
from lite.tools import packaging
from lite.tools.verifying import require_range
from lite_cli.feeds import Feed
from lite_cli.options import Options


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
                require_range(trace, options.range)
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


def write_packed(network: lite.Network, options: Options) -> None:
    def content(path: str | None) -> bytes:
        return Path(path).read_bytes() if path else b""

    model = network.model
    if options.packed_model_dump:
        cache, cipher = content(options.pack_cache), options.pack_info_cryption
        if cipher in (None, "", "NONE"):
            text = packaging.settings_text(model, packaging.read_settings(options.pack_info_json))
        else:
            text = content(options.pack_info_json)
        packaging.packed_as_it_is(model, text, cipher, cache).save(options.packed_model_dump)
    if options.dump_fitting_model:
        text = packaging.settings_text(model, packaging.device_settings(network))
        packaging.packed_as_it_is(model, text).save(options.dump_fitting_model)
