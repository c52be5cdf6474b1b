"""What earlier releases offered still holds, and the files that they saved still open."""

import ctypes
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import c
import lite
import surface
from batches import results
from command_line import DIGITS, MODELS

SAVED = Path(__file__).parent / "saved"
PINNED = sorted(
    {line for path in SAVED.glob("*/surface.txt") for line in path.read_text("utf-8").splitlines()}
)
SEVEN = {"pixels": np.load(MODELS / "seven.npy")}


@pytest.fixture(scope="module", params=sorted(p.name for p in SAVED.iterdir() if p.name[0] == "0"))
def saved(request):
    return SAVED / request.param


def test_names_signatures_flags_and_c_functions_are_only_added_to():
    present = set(surface.listing())
    assert [line for line in PINNED if line not in present] == []


def test_the_c_library_exports_every_function():
    names = [re.search(r"(\w+)\(", line)[1] for line in PINNED if "_c.h: " in line]
    library = ctypes.CDLL(c.library())
    assert len(names) > 80 and [name for name in names if not hasattr(library, name)] == []


@pytest.mark.parametrize(
    "statement",
    [
        "from lite.batch import Pictures, Predictor, Summary, ray_cluster, run",
        "from lite.serving import deployment, start; import lite.kernel_cache",
        "from megenginelite import LiteNetwork; from lite import *",
    ],
)
def test_the_manuals_imports_work_in_a_fresh_process(python, statement):
    assert python(statement).stderr == ""


def assert_as_saved_in_int8(saved, probabilities):
    np.testing.assert_allclose(probabilities, np.load(saved / "int8.npy"), rtol=1e-4)


def test_an_int8_tuning_gives_the_same_numbers(saved):
    network = lite.Network(DIGITS, tuning=saved / "int8.tuning.json")
    assert_as_saved_in_int8(saved, network.run(SEVEN)["probabilities"])
    with pytest.raises(AssertionError):
        assert_as_saved_in_int8(saved, lite.Network(DIGITS).run(SEVEN)["probabilities"])


def test_a_tuning_with_every_variant_of_its_release_runs(saved):
    tuning = lite.Tuning.load(saved / "variants.tuning.json")
    assert len(tuning.variants) >= 5
    assert lite.Network(DIGITS, tuning=tuning).run(SEVEN)["digit"] == [7]


@pytest.mark.parametrize("name", ["int8.tuning.json", "variants.tuning.json"])
def test_a_tuning_is_saved_as_it_was(saved, name, tmp_path):
    lite.Tuning.load(saved / name).save(tmp_path / name)
    assert (tmp_path / name).read_text() == (saved / name).read_text()


def test_a_pack_opens(saved):
    model, plain = lite.Model(saved / "edges.lite"), lite.Model(MODELS / "edges_v1.mge")
    feed = {
        i.name: np.arange(np.prod(i.shape)).astype(i.dtype).reshape(i.shape) for i in plain.inputs
    }
    assert model.extra_info == [1]
    np.testing.assert_equal(lite.Network(model).run(feed), lite.Network(plain).run(feed))


def test_a_half_done_job_with_a_tuning_resumes(saved, tmp_path):
    for name in ("in", "job"):
        shutil.copytree(saved / name, tmp_path / name)
    tuning = saved / "int8.tuning.json"
    summary = lite.batch.run(DIGITS, tmp_path / "in", tmp_path / "job", tuning=tuning, batch_size=2)
    assert (summary.skipped, summary.done, summary.failed) == (2, 2, 0)
    rows = results(tmp_path / "job", "probabilities")
    assert len(rows) == 4
    for probabilities in rows.values():
        assert_as_saved_in_int8(saved, probabilities)


@pytest.fixture(scope="module")
def old(saved):
    return pickle.loads((saved / "objects.pickle").read_bytes())


def test_pickles_open_with_nothing_imported(saved, python):
    python("import pickle, sys; pickle.load(open(sys.argv[1], 'rb'))", saved / "objects.pickle")


def test_pickles_give_the_present_classes(old):
    homes = (lite, lite.batch, surface.megenginelite)
    for name, item in old.items():
        assert type(item) is next(getattr(home, name) for home in homes if hasattr(home, name))
        assert type(pickle.loads(pickle.dumps(item))) is type(item)


def test_pickled_models_run(saved, old):
    assert old["Model"].inputs[0].shape == (2, 1, 8, 8)
    assert_as_saved_in_int8(saved, old["Network"].run({"pixels": old["Tensor"]})["probabilities"])


def test_pickled_records_keep_their_values(saved, old):
    assert old["Tuning"] == lite.Tuning.load(saved / "int8.tuning.json") and old["Tuning"].trials
    assert old["TensorInfo"] == lite.Model(DIGITS).inputs[0]
    assert (old["Pictures"].size, old["Pictures"].scale) == ((8, 8), (255,))
    assert old["Summary"].done == 2 and "is missing" in str(old["InvalidInput"])
    assert old["LiteTensor"].to_numpy().tolist() == [[0, 1, 2], [3, 4, 5]]
    assert old["LiteTensor"].layout == old["LiteLayout"]
    assert old["LiteOptions"].graph_opt_level == 2
