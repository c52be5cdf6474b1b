"""Implements `lite-run verify`."""

from collections.abc import Callable
from typing import Any

import click

import lite
from lite.errors import printable, quoted, quoted_path
from lite.inputs.arrays import read_numpy
from lite.tools.gates import Gates, percent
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


def _gates(options: Options) -> Gates:
    return Gates(options.max_norm, options.min_top1, options.min_psnr)


def _named(network: lite.Network, options: Options, shown: Callable[[float], None]) -> Verdict:
    given, limits = given_inputs(network.model, options), (options.tolerance, options.steps)
    verifier = Verifier(network, given, options.batch_size, *limits, _gates(options))
    verifier = verifier._replace(classes=options.classes, labels=options.labels, on_progress=shown)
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
    if options.against_megengine:
        return verifier.against_megengine(options.against_megengine, files)
    # The other side gets a tuning or a lower precision only from its own flags, or its own file.
    model = verifier.untuned_model()
    if options.against_model:
        model = _other_model(options.against_model, options.against_writer)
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
    runs = (options.against_onnx, options.against_megengine, network)
    sources = sum(map(bool, (options.expect, options.dumps, *runs)))
    if sources > 1:
        raise click.UsageError(
            "give only one of --expect, --dumps, --against-onnx, --against-megengine and the other "
            "--against-* flags"
        )
    if options.against_writer and not options.against_model:
        raise click.UsageError("--against-writer is that of --against-model, which is not given")
    if options.inputs is not None and not any(runs):
        raise click.UsageError("--inputs needs a second run to compare with: an --against-* flag")
    if (_gates(options).are_set or options.classes) and not (options.expect or any(runs)):
        raise click.UsageError(
            "--max-norm, --min-top1, --min-psnr and --classes need --expect or an --against-* flag"
        )
    return bool(sources)


def _show_outputs(verdict: Verdict, options: Options, report: Report) -> None:
    gates, judged = _gates(options), {entry.name: entry for entry in verdict.judged}
    is_detailed = judged and (gates.are_set or not options.expect)
    columns = [*agreement.COLUMNS, *["psnr"] * (gates.min_psnr is not None)] if is_detailed else []
    rows = [("error", "limit", *columns, "verdict", "output", "")]
    for found in verdict.outputs:
        ok, limit, remark, cells = found.ok, f"{found.limit:.3g}", found.fault, list[str]()
        if entry := judged.get(found.name):
            cells = [*agreement.cells(entry), "-" if entry.psnr is None else f"{entry.psnr:.1f}"]
            if gates.are_set:
                ok, limit, remark = entry.ok, "-", "; ".join(entry.failures)
        word, name = "ok" if ok else "MISMATCH", printable(found.name)
        rows.append((f"{found.error:.3g}", limit, *cells[: len(columns)], word, name, remark))
    report.table(rows, numbers=2 + len(columns))
    for entry in verdict.judged:
        if entry.accuracy is not None and entry.reference_accuracy is not None:
            mine, theirs = percent(entry.accuracy), percent(entry.reference_accuracy)
            report.line(f"accuracy of {quoted(entry.name)}: {mine}; of the reference: {theirs}")


def _outputs_as_json(verdict: Verdict) -> list[dict[str, Any]]:
    outputs = [entry._asdict() | {"ok": entry.ok} for entry in verdict.outputs]
    agreements = verdict.comparison.agreements if verdict.comparison else []
    for output, agreed, judged in zip(outputs, agreements, verdict.judged, strict=False):
        output |= agreed._asdict() | judged._asdict() | {"ok": judged.ok}
    return outputs


def main(options: Options) -> int:
    is_named = _names_a_source(options)
    with progress("verifying") as shown:
        network = lite.Network(read_model(options), **network_options(options))
        verdict = _named(network, options, shown) if is_named else _embedded(network, options)
    report, ok, (_, divergence, runs, _) = Report(options.json), verdict.ok, verdict
    _show_outputs(verdict, options, report)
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
    outputs = _outputs_as_json(verdict)
    inputs = {"inputs": runs.inputs, "worst_input": runs.worst_input} if runs else {}
    report.finish({"ok": ok, "outputs": outputs, **inputs, "first_divergence": first})
    return 0 if ok else 1
