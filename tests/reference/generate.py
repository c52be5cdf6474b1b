"""Makes and records random graphs. Runs under MegEngine; `differential.py` drives it.

generate.py FOLDER make FIRST_SEED STOP_SEED
generate.py FOLDER naive STEM...     records again, with whichever kernels the environment picks
"""

import io
import json
import random
import signal
import sys
import traceback
from pathlib import Path

import megengine as mge
import numpy as np
from megengine import jit
from megengine.core.tensor.dtype import is_quantize

import megenginelite
from steps import STEPS

OPTIONS = [
    {},
    {"optimize_for_inference": False},
    {"enable_fuse_conv_bias_nonlinearity": True},
    {"enable_fuse_conv_bias_nonlinearity": True, "enable_nchw44": True},
    {"enable_nchw88": True},
    {"enable_nchw4": True},
]


class Dice:
    def __init__(self, seed):
        self.random, self.arrays = random.Random(seed), np.random.default_rng(seed)
        self.outputs, self.used, self.weights = [], [], []
        self.in_gradient, self.manager, self.shape, self.rounds = False, None, (), 0.0

    def pick(self, *choices):
        return choices[self.random.randrange(len(choices))]

    def some(self, count, *choices):
        return self.random.sample(choices, count)

    def shuffled(self, items):
        return self.some(len(items), *items)

    def number(self, low, high):
        return self.random.randint(low, high)

    def flag(self):
        return self.pick(False, True)

    def numbers(self, *shape):
        return self.arrays.standard_normal(shape).astype("float32")

    def eighths(self, *shape):
        """Exact in any arithmetic, with many ties."""
        return np.round(self.numbers(*shape) * 12) / 8

    def grid(self, *shape):
        return mge.tensor(self.eighths(*shape))

    def normal(self, *shape):
        weight = mge.tensor(self.numbers(*shape))
        if self.in_gradient:
            self.manager.attach([weight])
            self.weights.append(weight)
        return weight

    def indices(self, low, high, *shape):
        return mge.tensor(self.arrays.integers(low, high, shape), dtype="int32")

    def module(self, layer):
        for parameter in layer.parameters():
            parameter._reset(self.numbers(*parameter._tuple_shape) * 0.5)
        layer.eval()
        return layer

    def output(self, *tensors):
        for tensor in tensors:
            if tensor.ndim > 6:  # MegEngine Lite gives no such output
                tensor = tensor.flatten()
            plain = not is_quantize(tensor.dtype) and tensor.dtype != np.bool_
            self.outputs.append((tensor if plain else tensor.astype("float32"), self.rounds))


def graph(d, x, only=None):
    exact = x
    for _ in range(1 if only else d.number(1, 4)):
        step = STEPS[only or d.pick(*STEPS, "gradient", "gradient", "gradient")]
        source = (
            exact
            if step.exact or min(x._tuple_shape[2:]) < 5 or np.prod(x._tuple_shape) > 4000
            else x
        )
        if source is not x:
            d.output(x)
        d.used.append(step.__name__)
        d.shape, d.rounds = source._tuple_shape, step.rounds
        x = step(d, source)
        d.rounds = 0.0
        if (
            step.keeps
            and source is exact
            and min(x._tuple_shape[2:]) >= 5
            and np.prod(x._tuple_shape) < 2000
        ):
            exact = x
    d.output(x)
    return [tensor for tensor, _ in d.outputs]


def record(model, feeds):
    network = megenginelite.LiteNetwork()
    network.enable_cpu_inplace_mode()  # without it some kernels race with their inputs' producers
    network.load(str(model))
    arrays = {}
    for run, feed in enumerate(feeds):
        network.get_io_tensor("x").set_data_by_copy(feed)
        network.forward()
        network.wait()
        arrays[f"{run}/in/x"] = feed
        for place, name in enumerate(network.get_all_output_name()):
            arrays[f"{run}/out/{place}"] = network.get_io_tensor(name).to_numpy()
    return network.get_all_output_name(), arrays


def make(stem, seed, only=None):
    d = Dice(seed)
    count = d.pick(1, 2, 3, 4, 8)
    feeds = [d.eighths(d.number(1, 3), count, d.number(5, 9), d.number(5, 9)) for _ in range(2)]
    options = {**d.pick(*OPTIONS), **d.pick({}, {"dump_format": "FBS"}, {"no_change_graph": True})}
    traced = jit.trace(lambda x: graph(d, x, only), symbolic=False, capture_as_const=True)
    traced(mge.tensor(feeds[0]))
    file, names = io.BytesIO(), [f"out{place}" for place in range(len(d.outputs))]
    traced.dump(file, arg_names=["x"], output_names=names, **options)
    stem.with_suffix(".mge").write_bytes(file.getvalue())
    outputs, arrays = record(stem.with_suffix(".mge"), feeds)
    np.savez_compressed(stem.with_suffix(".npz"), **arrays)
    rounds = [d.outputs[names.index(name)][1] for name in outputs]
    case = {"about": f"{', '.join(d.used)}; dumped with {options}", "inputs": ["x"]}
    case |= {"outputs": outputs, "runs": len(feeds), "rounds": rounds}
    stem.with_suffix(".json").write_text(json.dumps(case) + "\n")


def main(folder, action, *arguments):
    for item in range(*map(int, arguments[:2])) if action == "make" else arguments:
        print(f"start {item}", flush=True)
        signal.alarm(4)  # MegEngine hangs on some graphs
        stem = Path(folder, str(item))
        try:
            if action == "make":
                make(stem, item, *arguments[2:])
            else:
                given = np.load(stem.with_suffix(".npz"))
                _, arrays = record(stem.with_suffix(".mge"), [given["0/in/x"], given["1/in/x"]])
                np.savez(stem.with_suffix(".naive.npz"), **arrays)
        except Exception as error:
            reason = " ".join(str(error).split())[:200]
            frames = traceback.extract_tb(error.__traceback__)
            line = [frame.lineno for frame in frames if frame.filename.endswith("steps.py")][-2:]
            print(f"rejected {item}: steps.py {line}: {type(error).__name__}: {reason}", flush=True)
            sys.exit(3)  # a failed trace leaves MegEngine in no state to go on


if __name__ == "__main__":
    main(*sys.argv[1:])
