"""Saves the files that later releases must still read. Run it with the release's own lite:

python tests/saved/make.py tests/saved/VERSION
python tests/surface.py > tests/saved/VERSION/surface.txt
"""

import dataclasses
import os
import pickle
import sys
from pathlib import Path
from unittest import mock

import numpy as np

import lite
import megenginelite
from lite.variants import VARIANTS

MODELS = Path(__file__).absolute().parents[2] / "models"
DIGITS, SEVEN = MODELS / "digits.mge", {"pixels": np.load(MODELS / "seven.npy")}


def tunings():
    with np.load(MODELS / "digits_held_out.npz") as held:
        samples = {"pixels": held["pixels"][:30]}
    search = sys.modules[lite.tune.__module__]
    # int8 must win, whether or not it is faster on this machine.
    with mock.patch.object(search._Search, "_better", lambda _, best, challenger: challenger):
        int8 = lite.tune(DIGITS, threads=1, devices=["cpu"], samples=samples, max_error=1)
    assert int8.int8 is not None
    int8 = dataclasses.replace(int8, variants=())
    return {"int8": int8, "variants": lite.Tuning(int8.model_sha256, variants=tuple(VARIANTS))}


def raised(call):
    try:
        call()
    except lite.Error as error:
        return error
    raise AssertionError("it did not fail")


def objects(tuning, summary):
    model = lite.Model(DIGITS)
    network = lite.Network(model, threads=1)
    old_tensor = megenginelite.LiteTensor(shapes=[2, 3], dtype="int32")
    old_tensor.set_data_by_copy(list(range(6)))
    return {
        "InvalidInput": raised(lambda: network.run({})),
        "LiteLayout": old_tensor.layout,
        "LiteOptions": megenginelite.LiteOptions(),
        "LiteTensor": old_tensor,
        "Model": model.with_io({"pixels": (2, 1, 8, 8)}),
        "Network": lite.Network(model, tuning=tuning, on_device=["pixels"]),
        "Pictures": lite.batch.Pictures(size=(8, 8), scale=[255]),
        "Summary": summary,
        "Tensor": lite.Tensor.wrap(SEVEN["pixels"]),
        "TensorInfo": model.inputs[0],
        "Tuning": tuning,
    }


def main(folder):
    os.makedirs(folder, exist_ok=True)
    os.chdir(folder)
    found = tunings()
    for name, tuning in found.items():
        tuning.save(f"{name}.tuning.json")
    np.save("int8.npy", lite.Network(DIGITS, tuning=found["int8"]).run(SEVEN)["probabilities"])

    settings = b'{"name": "edges", "valid": true, "version": "1.13.0", "extra_info": [1]}'
    dump, cipher = (MODELS / "edges_v1.mge").read_bytes(), "AES_default"
    parts = (lite.encrypt(data, cipher) for data in (dump, settings))
    Path("edges.lite").write_bytes(lite.pack(*parts, cipher=cipher, settings_cipher=cipher))

    os.mkdir("in")
    for number in range(2):
        np.save(f"in/{number}.npy", SEVEN["pixels"])
    summary = lite.batch.run(DIGITS, "in", "job", tuning="int8.tuning.json", batch_size=2)
    for number in range(2, 4):
        np.save(f"in/{number}.npy", SEVEN["pixels"])

    # In one file, so that the model's bytes are there once.
    Path("objects.pickle").write_bytes(pickle.dumps(objects(found["int8"], summary)))


if __name__ == "__main__":
    main(sys.argv[1])
