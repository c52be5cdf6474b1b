"""`lite-run verify`"""

from typing import Any

import click

import lite
from lite.errors import printable, quoted, quoted_path
from lite.inputs.arrays import read_numpy
from lite.tools.verifying import Verdict, Verifier, against_test_cases
from lite_cli.feeds import given_inputs
from lite_cli.loading import network_options, read_model
from lite_cli.options import Options
from lite_cli.reports import Report, progress


def _embedded(network: lite.Network, options: Options) -> Verdict:
    if options.input or options.batch_size:
        raise click.UsageError("embedded test cases bring their own inputs; say what to expect")
    if not (verdict := against_test_cases(network)).outputs:
        raise lite.InvalidInput(
            "the model embeds no expected outputs: give --expect, --dumps, --against-device or "
            "--against-model"
        )
    return verdict


def _named(network: lite.Network, options: Options) -> Verdict:
    given = given_inputs(network.model, options)
    verifier = Verifier(network, given, options.batch_size, options.tolerance, options.steps)
    if options.dumps:
        return verifier.against_dumps(lite.read_dumps(options.dumps))
    if options.expect:
        if not isinstance(held := read_numpy(options.expect), dict):
            path = quoted_path(options.expect)
            raise lite.InvalidInput(f"{path} is no .npz file of outputs by name")
        return verifier.against_arrays(held)
    # The reference gets no tuning and no lower precision.
    model = lite.Model(options.against_model) if options.against_model else network.model
    device = options.against_device or options.device
    return verifier.against_network(lite.Network(model, device, options.threads))


def main(options: Options) -> int:
    sources = (options.expect, options.dumps, options.against_device or options.against_model)
    if sum(map(bool, sources)) > 1:
        raise click.UsageError("give only one of --expect, --dumps and --against-*")
    with progress("verifying"):
        network = lite.Network(read_model(options), **network_options(options))
        verdict = (_named if any(sources) else _embedded)(network, options)
    report, ok, (found, divergence) = Report(options.json), verdict.ok, verdict
    first: dict[str, Any] | None = divergence and {
        "operator": divergence.operator,
        **divergence.difference._asdict(),
    }
    report.table(
        [("error", "limit", "verdict", "output", "")]
        + [
            (
                f"{e.error:.3g}",
                f"{e.limit:.3g}",
                "ok" if e.ok else "MISMATCH",
                printable(e.name),
                e.fault,
            )
            for e in found
        ],
        numbers=2,
    )
    if first is not None:
        report.line(
            f"first to diverge: {first['operator'] or 'an input or weight'}, whose value "
            f"{quoted(first['name'])} has the error {first['error']:.3g} {first['fault']}".rstrip()
        )
    report.line("all agree" if ok else "mismatch")
    outputs = [entry._asdict() | {"ok": entry.ok} for entry in found]
    report.finish({"ok": ok, "outputs": outputs, "first_divergence": first})
    return 0 if ok else 1
