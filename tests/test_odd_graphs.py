"""A file may pair any operator with any operands, and a caller may pass any values. Such a model
runs or gets an error of lite's own."""

import faulthandler
import random
import sys

import numpy as np
import pytest

import lite
import recorded
from lite.frontends.megengine.catalogue import OPERATORS
from lite.frontends.megengine.dump.parameters import fields
from lite.ir.dtypes import DType
from lite.model import loaded

DTYPES = [DType(name) for name in ["float32", "float16", "int32", "int16", "int8", "uint8", "bool"]]
DTYPES += [DType("qint8", 0.5), DType("quint4", 0.5, 3), DType("qint32", 0.5)]


def odd_params(dice, params):
    if isinstance(params, DType):
        return dice.choice(DTYPES)
    choices = [field for field in fields(type(params)) if field.code] if params else []
    if not choices:
        return params
    field = dice.choice(choices)
    numbers = {"?": [False, True], "i": [-9, -1, 0, 1, 2, 5], "f": [0.0, -1.0, np.nan, 1e30]}
    values = field.members or numbers.get(field.code.replace("d", "f"), [0, 1, 2, 3, 7])
    return params._replace(**{field.name: dice.choice(values)})


def odd_graph(dice, graph):
    operators, inputs = list(graph.operators), list(graph.inputs)
    if not operators or not inputs:
        return graph
    place, which = dice.randrange(len(operators)), dice.randrange(len(inputs))
    operator, item, kind = operators[place], inputs[which], dice.randrange(5)
    earlier = [i.variable for i in inputs] + list(graph.constants)
    earlier += [variable for o in operators[:place] for variable in o.outputs]
    if kind == 0:
        reads = list(operator.inputs)
        reads[dice.randrange(len(reads))] = dice.choice(earlier)
        changed = operator._replace(
            inputs=tuple(dice.choice([reads, reads[1:], reads + reads[:1]]))
        )
    elif kind == 1:
        changed = operator._replace(params=odd_params(dice, operator.params))
    else:
        changed = operator._replace(output_dtype=dice.choice(DTYPES)) if kind == 2 else operator
    signature, count = OPERATORS[operator.type], len(changed.inputs)
    if signature.accepts(count) and signature.output_count(changed.params, count) == len(
        operator.outputs
    ):
        operators[place] = changed
    inputs[which] = item._replace(dtype=dice.choice(DTYPES)) if kind == 3 else item
    return graph._replace(operators=tuple(operators), inputs=tuple(inputs))


def odd_values(dice, array, dtype):
    shape = list(array.shape)
    if dice.random() < 0.4:
        shape[dice.randrange(len(shape))] = dice.choice([0, 1, 2, 5])
    values = np.resize(array, shape).astype(np.float64)
    if values.size and dice.random() < 0.6:
        odd = [-1, 0, 1000, -1000] + [np.nan, np.inf, -1e30, 1e30] * (dtype.kind == "f")
        values.flat[dice.randrange(values.size)] = dice.choice(odd)
    with np.errstate(all="ignore"):
        return values.astype(dtype)


def attempt(seed, names):
    """Whether the model ran."""
    dice = random.Random(seed)
    case = recorded.Case(dice.choice(names))
    model = case.model()
    loaded(model).graph = odd_graph(dice, loaded(model).graph)
    try:
        network = lite.Network(model, threads=1)
        for feed in case.feeds * 2:
            network.run({i.name: odd_values(dice, feed[i.name], i.dtype) for i in network.inputs})
    except lite.Error:
        return False
    return True


def small_cases():
    return [name for name in recorded.names() if not name.startswith(("networks", "containers"))]


@pytest.mark.parametrize("first", range(0, 600, 150))
def test_odd_graphs_and_values(first):
    names = small_cases()
    assert 0 < sum(attempt(seed, names) for seed in range(first, first + 150)) < 150


if __name__ == "__main__":  # a longer run: test_odd_graphs.py FIRST STOP
    faulthandler.enable()
    cases = small_cases()
    for number in range(*map(int, sys.argv[1:])):
        print(number, end="\r", flush=True)
        attempt(number, cases)
