"""Implements `lite-run verify`."""

from typing import Any

import click

import lite
from lite.errors import printable, quoted, quoted_path
from lite.inputs.arrays import read_numpy
from lite.tools.verifying import Verdict, Verifier, against_test_cases
from lite_cli import agreement
from lite_cli.feeds import given_inputs
from lite_cli.loading import network_options, read_model
from lite_cli.options import Options
from lite_cli.reports import Report, progress


def _embedded(network: lite.Network, options: Options) -> Verdict:
    if options.input or options.batch_size:
        raise click.UsageError("embedded test cases bring their own inputs; say what to expect")
    if not (verdict := against_test_cases(network)).outputs:
        raise lite.InvalidInput(
            "the model embeds no expected outputs: give --expect, --dumps or an --against-* flag"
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
    files = agreement.input_files(network.model, given, options)
    if options.against_onnx:
        return verifier.against_onnx(options.against_onnx, files)
    model = network.model
    if options.against_model:
        model = _other_model(options.against_model, options.against_writer)
    # The other side gets a tuning or a lower precision only from its own flags.
    other = lite.Network(
        model,
        options.against_device or options.device,
        options.threads,
        tuning=options.against_tuning,
        precision=options.against_precision or "float32",
    )
    return verifier.against_network(other, files)


def _other_model(path: str, writer: str | None) -> lite.Model:
    try:
        return lite.Model(path, writer=writer)
    except lite.Error as error:
        raise type(error)(str(error).replace("`writer`", "`against_writer`")) from None


def _names_a_source(options: Options) -> bool:
    flags = ("against_device", "against_model", "against_precision", "against_tuning")
    network = any(getattr(options, flag) for flag in flags)
    sources = sum(map(bool, (options.expect, options.dumps, options.against_onnx, network)))
    if sources > 1:
        raise click.UsageError(
            "give only one of --expect, --dumps, --against-onnx and the other --against-* flags"
        )
    if options.against_writer and not options.against_model:
        raise click.UsageError("--against-writer is that of --against-model, which is not given")
    if options.inputs is not None and not (network or options.against_onnx):
        raise click.UsageError("--inputs needs a second run to compare with: an --against-* flag")
    return bool(sources)


def main(options: Options) -> int:
    check = _named if _names_a_source(options) else _embedded
    with progress("verifying"):
        verdict = check(lite.Network(read_model(options), **network_options(options)), options)
    report, ok, (found, divergence, runs) = Report(options.json), verdict.ok, verdict
    more = {entry.name: entry for entry in runs.agreements} if runs else {}
    columns = agreement.COLUMNS if runs else ()
    report.table(
        [("error", "limit", *columns, "verdict", "output", "")]
        + [
            (
                f"{e.error:.3g}",
                f"{e.limit:.3g}",
                *(agreement.cells(more[e.name]) if runs else ()),
                "ok" if e.ok else "MISMATCH",
                printable(e.name),
                e.fault,
            )
            for e in found
        ],
        numbers=2 + len(columns),
    )
    if runs and options.inputs:
        report.line(f"inputs: {runs.inputs:,}; the worst is {quoted(runs.worst_input, 4096)}")
    first: dict[str, Any] | None = divergence and {
        "operator": divergence.operator,
        **divergence.difference._asdict(),
    }
    if first is not None:
        report.line(
            f"first to diverge: {first['operator'] or 'an input or weight'}, whose value "
            f"{quoted(first['name'])} has the error {first['error']:.3g} {first['fault']}".rstrip()
        )
    report.line("all agree" if ok else "mismatch")
    outputs = [e._asdict() | {"ok": e.ok} | (more[e.name]._asdict() if runs else {}) for e in found]
    inputs = {"inputs": runs.inputs, "worst_input": runs.worst_input} if runs else {}
    report.finish({"ok": ok, "outputs": outputs, **inputs, "first_divergence": first})
    return 0 if ok else 1
