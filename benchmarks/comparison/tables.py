"""Turns results into Markdown tables."""

import statistics
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .results import MACHINE, Results
from .steady import ON_FAMILIES, ONLY_CONVOLUTIONAL, THREADS
from .suite import CONVOLUTIONAL, FAMILIES, FLOAT, INT8, OTHER_FAMILIES, OTHERS, SUITE

NOTHING = "n/a"
LABELS = {
    "reference": "MegEngine Lite",
    "reference_best": "MegEngine Lite, best options",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "ncnn": "ncnn",
    "mnn": "MNN",
    "lite": "lite",
    "lite_tuned": "lite, tuned",
    "lite_int8": "lite, int8",
}


class Ratios(dict[str, float]):
    """By network. `mean` is None unless every network has one."""

    def __init__(
        self,
        results: Results,
        over: str | Sequence[str],
        under: str,
        names: Sequence[str] = SUITE,
        field: str = "ms",
    ) -> None:
        """The least figure among the keys `over`, divided by that of `under`."""
        for name in names:
            tops = [
                results.value(name, key, field)
                for key in ([over] if isinstance(over, str) else over)
            ]
            if any(tops) and (bottom := results.value(name, under, field)):
                self[name] = min(filter(None, tops)) / bottom
        self.mean = statistics.geometric_mean(self.values()) if len(self) == len(names) else None


class Measure(NamedTuple):
    """A line of the summary, and the aims for its geometric mean and its worst network."""

    title: str
    ratios: Ratios
    mean_aim: float | None = None
    worst_aim: float | None = None
    less_is_better: bool = False

    @property
    def worst(self) -> str:
        return (max if self.less_is_better else min)(self.ratios, key=self.ratios.__getitem__)

    def verdict(self) -> str:
        if self.ratios.mean is None:
            return "incomplete"
        sign, said = -1 if self.less_is_better else 1, []
        for kind, aim in (("mean", self.mean_aim), ("each", self.worst_aim)):
            if aim is not None:
                checked = {"the mean": self.ratios.mean} if kind == "mean" else self.ratios
                short = [f"{n} ({times(r)})" for n, r in checked.items() if sign * r < sign * aim]
                said.append(f"{kind} {aim}x: {'MISSED by ' + ', '.join(short) if short else 'met'}")
        return "; ".join(said)


def measures(results: Results) -> list[Measure]:
    def speed(title: str, over: str | list[str], under: str, *aims: float) -> Measure:
        names = CONVOLUTIONAL if under == "lite_int8/1" else SUITE
        return Measure(f"Speed {title}", Ratios(results, over, under, names), *aims)

    def cost(title: str, over: str, under: str, field: str = "ms", **aims: float) -> Measure:
        ratios = Ratios(results, over, under, field=field)
        return Measure(title, ratios, less_is_better=True, **aims)

    peers = {n: [f"onnxruntime/{n}", f"openvino/{n}"] for n in (1, 2)}
    tuned, start = "after `tune` over the faster ONNX peer", "Time to the first result"
    memory, python, c = "Peak memory", "start/reference", "start_c/reference"
    return [
        speed("over MegEngine Lite, 1 thread", "reference/1", "lite/1", 2.0, 1.0),
        speed("over MegEngine Lite, 2 threads", "reference/2", "lite/2", 2.8, 1.0),
        speed("over its best options, 1 thread", "reference_best/1", "lite/1", 1.6),
        Measure(
            "Speed over the fastest right peer on the six float CNNs, 1 thread",
            Ratios(results, [*peers[1], "ncnn/1", "mnn/1"], "lite/1", CONVOLUTIONAL),
            1.3,
        ),
        speed("over the faster ONNX peer, 1 thread", peers[1], "lite/1"),
        Measure(
            "The same on the families", Ratios(results, peers[1], "lite/1", FAMILIES), 1.6, 1.0
        ),
        speed("over plain ONNX Runtime, 1 thread", "onnxruntime/1", "lite/1"),
        speed(f"{tuned}, 1 thread", peers[1], "lite_tuned/1", 1.0, 0.95),
        speed(f"{tuned}, 2 threads", peers[2], "lite_tuned/2", 1.0, 0.95),
        speed("after int8 tuning over MegEngine Lite, 1 thread", "reference/1", "lite_int8/1", 4.0),
        Measure(
            "Speed after int8 tuning over lite in float, 1 thread",
            Ratios(results, "lite/1", "lite_int8/1", CONVOLUTIONAL),
        ),
        Measure(
            "Speed of the int8 dumps over OpenVINO, 1 thread",
            Ratios(results, "openvino/1", "lite/1", INT8),
        ),
        Measure(
            "Time of the int8 dumps with each residual inside a convolution",
            Ratios(results, "lite_residuals/1", "lite/1", INT8),
            less_is_better=True,
        ),
        cost(
            "Time after a change of size, to a dump of that size",
            "lite_resized/1",
            "lite/1",
            worst_aim=1.1,
        ),
        cost(f"{start} in Python, to MegEngine Lite's", "start/lite", python, mean_aim=0.8),
        cost("The same from the cache", "start/lite_cached", python, mean_aim=0.5),
        cost(f"{start} in C, to MegEngine Lite's", "start_c/lite", c),
        cost("The same in C from the cache", "start_c/lite_cached", c),
        cost(f"{memory} in Python, to MegEngine Lite's", "start/lite", python, "mb", worst_aim=1.0),
        cost(f"{memory} in C, to MegEngine Lite's", "start_c/lite", c, "mb"),
    ]


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (head, *rows)]
    return "\n".join([lines[0], "|---|" + "--:|" * (len(head) - 1), *lines[1:]])


def times(ratio: float | None) -> str:
    return NOTHING if ratio is None else f"{ratio:.{2 if ratio < 2.995 else 1}f}x"


def cell(results: Results, name: str, keys: Iterable[str], field: str = "ms") -> str:
    def text(figure: dict) -> str:
        if "fault" in figure:
            return "wrong" if "ms" in figure else "fails"
        if field not in figure:
            return NOTHING
        number = (
            f"{figure[field]:.0f}" if figure[field] >= 100 else f"{figure[field]:#.3g}".rstrip(".")
        )
        return number + (f" ({figure['error']:.1%})" if "error" in figure else "")

    return " / ".join(text(results.get(name, key)) for key in keys)


def networks(results: Results) -> list[str]:
    return [name for name in SUITE + OTHERS if results.rows.get(name)]


def summary(results: Results, with_aims: bool = False) -> str:
    rows = [
        [m.title, times(m.ratios.mean), f"{times(m.ratios[m.worst])} ({m.worst})"]
        + [m.verdict()] * with_aims
        for m in measures(results)
        if m.ratios
    ]
    return table(["Measure", "Geometric mean", "Worst network"] + ["Aim"] * with_aims, rows)


def measured(results: Results) -> list[str]:
    return [each for each in LABELS if any(f"{each}/1" in row for row in results.rows.values())]


def _networks_of(key: str) -> list[str]:
    return CONVOLUTIONAL if key.startswith(ONLY_CONVOLUTIONAL) else SUITE + OTHERS


def steady_runs(results: Results) -> str:
    contenders = measured(results)
    columns = [[f"{contender}/{n}" for n in THREADS[contender]] for contender in contenders]
    peak = results.value(MACHINE, "peak", "gflops")

    def row(name: str) -> list[str]:
        ms, flops = results.value(name, "lite/1"), results.value(name, "size", "flops")
        ratios = [Ratios(results, f"reference/{n}", f"lite/{n}", [name]).mean for n in (1, 2)]
        share = f"{flops / ms / 1e6 / peak:.0%}" if name in FLOAT and ms and peak else ""
        cells = [
            cell(results, name, keys) if name in _networks_of(keys[0]) else "" for keys in columns
        ]
        return [name, *cells, " / ".join(map(times, ratios)), share]

    def mean(key: str) -> str:
        names = [name for name in _networks_of(key) if name in SUITE]
        return times(Ratios(results, f"reference/{key[-1]}", key, names).mean)

    means = ["**Mean speed**", *(" / ".join(map(mean, keys)) for keys in columns), "", ""]
    rows = [row(name) for name in networks(results)]
    rows.insert(sum(name in SUITE for name in networks(results)), means)
    return table(["Network", *map(LABELS.get, contenders), "lite's speed", "Share of peak"], rows)


def families(results: Results) -> str:
    def speeds(names: Sequence[str]) -> str:
        peers = {n: [f"{peer}/{n}" for peer in ON_FAMILIES[1:]] for n in (1, 2)}
        return " / ".join(times(Ratios(results, peers[n], f"lite/{n}", names).mean) for n in (1, 2))

    def row(name: str, other: str) -> list[str]:
        cells = [cell(results, name, [f"{each}/1", f"{each}/2"]) for each in ON_FAMILIES]
        return [name, *cells, speeds([name]), speeds([other])]

    head = ["Network", *map(LABELS.get, ON_FAMILIES), "Over the faster peer", "At other sizes"]
    means = ["**Geometric mean**", "", "", "", speeds(FAMILIES), speeds(OTHER_FAMILIES)]
    return table(head, [*map(row, FAMILIES, OTHER_FAMILIES), means])


def starts(results: Results, keys: Sequence[str]) -> str:
    programs = ("MegEngine Lite", "lite", "lite, cached")
    head = [f"{program}, {unit}" for unit in ("ms", "MB") for program in programs]
    rows = [
        [name, *(cell(results, name, [key], field) for field in ("ms", "mb") for key in keys)]
        for name in networks(results)
    ]
    return table(["Network", *head], rows)


def machine(results: Results) -> str:
    def version(environment: str, name: str) -> str:
        return results.setup.get(environment, {}).get(name, NOTHING)

    peak = results.value(MACHINE, "peak", "gflops") or 0
    return (
        f"{results.setup.get('processor')}, one core of which peaks at {peak:.0f} GFLOP/s in "
        f"float32.\nMegEngine Lite {version('reference', 'megengine')}, ONNX Runtime "
        f"{version('peers', 'onnxruntime')} ({version('lite', 'onnxruntime')} under lite), "
        f"OpenVINO {version('peers', 'openvino')}, ncnn {version('peers', 'ncnn')}, "
        f"MNN {version('peers', 'mnn')}."
    )


def digits(results: Results) -> str:
    found = results.get(MACHINE, "digits")
    if "int8" not in found:
        return "The accuracy of `models/digits.mge` in int8 was not measured."
    return (
        f"The trained `models/digits.mge` reads {found['float']:.1%} of {found['count']} unseen "
        f"digits right, and {found['int8']:.1%} after tuning\nput {found['int8_layers']} of its "
        "layers in int8."
    )
