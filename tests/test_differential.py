"""The passes change no result of a random graph, and the tester would see it if they did."""

import re

import pytest

import fuzz_passes
from lite.compiler.cpu import exactness
from lite.compiler.cpu.channels_last import ChannelsLast
from lite.compiler.ort.workarounds import TanhBounds
from lite.compiler.passes import stems
from lite.compiler.passes.long_sums import LongSums
from lite.execution.ort import opening
from lite.kernels import operands


@pytest.mark.parametrize("first", range(0, 200, 25))
def test_random_graphs(first):
    assert list(filter(None, map(fuzz_passes.check, range(first, first + 25)))) == []


def with_running_sums(monkeypatch):
    monkeypatch.setattr(LongSums, "visit", lambda *_: None)


def with_unbounded_tanh(monkeypatch):
    monkeypatch.setattr(TanhBounds, "visit", lambda *_: None)


def with_even_sizes_assumed(monkeypatch):
    monkeypatch.setattr(stems, "_ANY_SIZE", [2**31 - 2])
    monkeypatch.setattr("random_graphs.FLOATS", "focus conv")  # or it takes some hundred seeds


def with_the_runtimes_optimiser(monkeypatch):
    def options(settings, plain=opening._session_options):
        made = plain(settings)
        made.graph_optimization_level = type(made.graph_optimization_level).ORT_ENABLE_ALL
        made.add_session_config_entry("session.disable_quant_qdq", "1")
        return made

    monkeypatch.setattr(opening, "_session_options", options)
    monkeypatch.setattr(ChannelsLast, "visit", lambda *_: None)  # or that rewrite finds nothing


def with_winograd_for_every_filter(monkeypatch):
    monkeypatch.setattr(exactness, "is_designed", lambda weight: False)
    monkeypatch.setattr(exactness, "exposed_values", lambda *_: set())


def with_a_guard_that_sees_one_channel(monkeypatch):
    monkeypatch.setattr(
        operands, "channel_gains", lambda w, groups: ([1.0] + [1e-37] * (w.shape[1] - 1)) * groups
    )


# The first seed of each row is known to show its fault. The others run only if it no longer does.
@pytest.mark.parametrize(
    ("spoil", "seeds", "report"),
    [
        (with_running_sums, range(49, 1000, 25), "(fusion|blocking): output .* is off by"),
        (with_unbounded_tanh, [9, *range(200)], r"the lowering.* outside \(-1, 1\)"),
        (with_even_sizes_assumed, [28, *range(400)], "stems: .* cannot be reshaped"),
        (with_the_runtimes_optimiser, [155, *range(60, 400)], "the session: "),
        (with_winograd_for_every_filter, [7, *range(2, 400, 5)], "blocking: output .* is off by"),
        (
            with_a_guard_that_sees_one_channel,
            [37, *range(2, 400, 5)],
            "blocking: output .* is off by",
        ),
    ],
)
def test_a_fault_is_found_and_its_pass_named(monkeypatch, spoil, seeds, report):
    spoil(monkeypatch)
    assert re.search(report, next(filter(None, map(fuzz_passes.check, seeds))))
