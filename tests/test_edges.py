"""An odd index, shape, box, matrix or count gives MegEngine's result or an error of lite's own.

tests/reference/record_edges.py made the cases. docs/operators.md lists the exceptions.
"""

import functools
import re
import sys

import numpy as np
import pytest

import lite
from routes import dynamic_session

if sys.platform != "linux":
    pytest.skip("it limits a forked child's memory", allow_module_level=True)

import edges

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

# Matched against "MODEL VARIATION". Here lite has a result, and MegEngine another or none.
OWN_RESULT = [
    # MegEngine refuses, and numpy has a meaning for it.
    r"reshape shape\[.\]=-1",
    r"(reduce_to|uniform) (\w+\[0\]|all empty)",
    r"(subtensor|indexing|set_one_hot)\w* new\[[\d, ]*1[\d, ]*\]",
    r"batchedmesh\w+ i\[1, 2\]",
    r"resize_nhwc_uint8_linear (x\[1, (1, 5|4, 1), 3\]|size\[.\]=1)",
    r"inverse matrix\[.\]=nan",
    # An empty image is all border, and no boxes leave none.
    r"(\w+_constant|roi_\w+) x\[2, (., )?(., )?0.*",
    r"nms boxes\[1, 0, 4\]",
    # MegEngine's integers overflow.
    r"divide by\[.\]=(-1|2147483647)",
    r"(remap_\w+|\w+_wrap) (matrix|places)\[.\]=(-?1e\+30|3000000000.0)",
    r"perspective_nhwc_\w+ matrix\[.\]=-?inf",
    # MegEngine leaves a row with a NaN unsorted.
    r"(sort|top_k_\w+) .\[.\]=nan",
]
# Here MegEngine has a result, and lite refuses.
REFUSED = [
    # MegEngine reads or writes outside a tensor, or only a part of one.
    r"\w*mesh\w+ .*",
    r"(roi|deformable)\w+ (x\[[012], ., ., .\]|(offsets|mask)\[2, .*)",
    r"(roi|deformable)\w+ (regions|shifts)\[.\]=(nan|-?inf|-?1e\+30|3000000000.0|-99.0)",
    # MegEngine does not look at the other operands of an empty one.
    r"(divide|shift|indexing\w+|\w*one_hot) \w+\[(\d, )?0(, \d)?\]",
    # With its length unknown, the size is taken to be a pair.
    r"adaptive_\w+ size\[1\]",
]


@functools.cache
def opened(name):
    network = lite.Network(edges.FOLDER / f"{name}.mge", threads=1)
    return network, dynamic_session(network.model, [len(info.shape) for info in network.inputs])


def attempt(name, trial):
    """The outputs; None for an error of lite's own."""
    feed, is_dynamic = trial
    network, dynamic = opened(name)
    arrays = [feed[info.name] for info in network.inputs]
    try:
        if is_dynamic and dynamic and all(array.size for array in arrays):
            outputs = dynamic.run(arrays)
        elif [array.shape for array in arrays] == [info.shape for info in network.inputs]:
            outputs = list(network.run(feed).values())
        else:
            outputs = list(lite.Network(network.model, threads=1).run(feed).values())
    except lite.Error:
        return None
    return outputs if sum(output.size for output in outputs) < edges.MOST_KEPT else edges.LARGE


def agree(got, want):
    if isinstance(got, str) or isinstance(want, str):
        return got == want if isinstance(got, str) else not any(array.size for array in got)
    return all(
        x.size == y.size == 0 or (x.shape == y.shape and np.allclose(x, y, 1e-4, 1e-4, True))
        for x, y in zip(got, want, strict=True)
    )


@pytest.mark.parametrize("name", sorted(path.stem for path in edges.FOLDER.glob("*.mge")))
def test_odd_values(name):
    traced, recorded = edges.load(name)
    feeds = edges.variations(traced)
    trials = {
        (label, is_dynamic): (feed, is_dynamic)
        for label, feed in feeds.items()
        for is_dynamic in (False, True)[: 1 + all(array.size for array in feed.values())]
    }
    results = edges.isolated(functools.partial(attempt, name), list(trials.values()))
    faults = []
    for (label, is_dynamic), got in zip(trials, results, strict=True):
        want = recorded[label]
        if got is None:
            is_right, exceptions = isinstance(want, str), REFUSED
        else:
            has_died = isinstance(got, str) and got != edges.LARGE
            is_right, exceptions = not has_died and agree(got, want), OWN_RESULT * (not has_died)
        is_listed = any(re.fullmatch(pattern, f"{name} {label}") for pattern in exceptions)
        if not (is_right or is_listed):
            faults.append((label, "dynamic" if is_dynamic else "fixed", got, want))
    assert not faults
    assert not isinstance(results[0], str | None), "it does not run as traced"
