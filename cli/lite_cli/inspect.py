"""Implements `lite-run inspect`."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

import lite
from lite.errors import printable
from lite.metadata import KEY
from lite_cli.loading import read_model
from lite_cli.options import Options
from lite_cli.reports import Report, port


def port_rows(
    inputs: Sequence[lite.TensorInfo], outputs: Sequence[lite.TensorInfo]
) -> Sequence[Sequence[str]]:
    def shape(info: lite.TensorInfo) -> str:
        return "{" + ",".join("?" if size is None else str(size) for size in info.shape) + "}"

    return [("type", "name", "shape", "dtype")] + [
        (role, printable(info.name), shape(info), info.dtype.name)
        for role, infos in (("INPUT", inputs), ("OUTPUT", outputs))
        for info in infos
    ]


def _settings_line(settings: Mapping[str, Any]) -> str:
    """Returns a packed model's settings as one line, with labels and int8 layers only counted."""
    if isinstance(own := settings.get(KEY), dict):
        if isinstance(own.get("labels"), list):
            own = own | {"labels": f"{len(own['labels'])} names"}
        with contextlib.suppress(KeyError, TypeError):
            layers = f"{len(own['tuning']['int8']['layers'])} layers"
            own = own | {"tuning": own["tuning"] | {"int8": layers}}
        settings = {**settings, KEY: own}
    return json.dumps(settings)


def _placement(network: lite.Network, report: Report) -> dict[str, object]:
    nodes = network.cpu_nodes()
    report.line(f"nodes on the CPU with {network.device}: {len(nodes)}")
    for node in nodes if network.device != "cpu" else ():
        report.line(f"  {node}")
    return {"device": network.device, "cpu_nodes": nodes}


def main(options: Options) -> None:
    report = Report(options.json)
    try:
        model = read_model(options)
    except lite.UnsupportedModel as error:  # operators whose parameters cannot even be read
        head, *lines = (line.strip() for line in str(error).splitlines())
        for line in lines or [head]:
            report.line(f"unsupported: {line}")
        report.finish({"unsupported": lines or [head]})
        return
    found, cases = lite.inspect(model), len(model.test_cases)
    writer = model.writer if model.format.startswith("ONNX") else f"MegEngine {model.writer}"
    report.line(f"format {model.format}, written by {writer}")
    report.table(port_rows(model.inputs, found.outputs))
    report.line(f"parameters: {found.parameters:,} in {found.parameter_bytes:,} bytes")
    if found.flops is not None:
        report.line(f"FLOPs: {found.flops:,}, derived from the file's shapes")
    if cases:
        report.line(f"embedded test cases: {cases}")
    if found.settings:
        report.line(f"packed settings: {_settings_line(found.settings)}")
    report.line(f"operators: {sum(found.operators.values())}")
    report.table([(f"{count:7}", kind) for kind, count in found.operators.items()], numbers=1)
    for label, lines_ in (("unsupported", found.unsupported), ("warning", found.warnings)):
        for line in lines_:
            report.line(f"{label}: {line}")
    placement = {}
    if options.device and not found.unsupported:
        placement = _placement(lite.Network(model, options.device, 1), report)
    outputs = list(map(port, found.outputs)) or [{"name": name} for name in model.output_names]
    facts = {
        "format": model.format,
        "writer": model.writer,
        "inputs": list(map(port, model.inputs)),
    }
    report.finish(facts | found._asdict() | {"outputs": outputs, "test_cases": cases} | placement)
