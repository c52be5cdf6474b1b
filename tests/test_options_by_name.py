"""Every front end reaches every option, and a policy means the same in each."""

import inspect
import pickle

import numpy as np
import pytest
from click.testing import CliRunner

import lite
import megenginelite as ml
from dumps import Writer, affine, branches
from lite.compat import options
from lite.execution.ort import opening
from lite_cli.commands import RUN
from test_c_calls import Api, Failure, X
from test_releases import AMBIGUOUS, DILATED, PLAIN

A = np.array([1, 2], np.float32)


@pytest.fixture(scope="module")
def api():
    return Api()


@pytest.fixture
def opened(monkeypatch):
    """The settings of each session that ONNX Runtime is asked for."""
    seen, usual = [], opening._session_options
    monkeypatch.setattr(opening, "_session_options", lambda s: seen.append(s) or usual(s))
    return seen


def test_only_the_named_outputs_are_computed(tmp_path):
    feed = {"a": A, "b": A}
    with pytest.raises(lite.RunFailed, match="AssertEqual"):
        lite.Network(branches(), cache_dir=tmp_path).run(feed)
    checked = lite.Network(branches(), outputs=["checked"], cache_dir=tmp_path)
    assert checked.run({"b": 0 * A})["checked"].tolist() == [0, 0]
    network = lite.Network(branches(), outputs=["doubled"], cache_dir=tmp_path)
    for each in (network, network.clone(), pickle.loads(pickle.dumps(network))):
        assert [info.name for info in each.outputs] == ["doubled"]
        for given in (feed, {"a": A}):
            assert each.run(given)["doubled"].tolist() == [2, 4]
    assert [entry.type for entry in network.profile(feed, 1).operators] == ["Elemwise"]
    assert "doubled" in network.trace(feed) and "checked" not in network.trace(feed)
    with pytest.raises(lite.InvalidInput, match=r'"a" .* is missing'):
        network.run({"b": A})


def test_outputs_come_in_the_order_asked_for():
    network = lite.Network(branches(), outputs=["doubled", "checked"])
    results = network.run({"a": A, "b": 0 * A})
    assert [(name, y.tolist()) for name, y in results.items()] == [
        ("doubled", [2, 4]),
        ("checked", [0, 0]),
    ]


def test_an_output_that_is_left_out_may_be_one_that_cannot_run():
    w = Writer()
    x = w.input("x", (2,))
    dump = w.v2(y=w.elemwise("NEGATE", x), z=w.elemwise("ADD", x, w.const([1.0, 2.0, 3.0])))
    with pytest.raises(lite.UnsupportedModel):
        lite.Network(dump)
    assert lite.Network(dump, outputs="y").run({"x": A})["y"].tolist() == [-1, -2]


@pytest.mark.parametrize(("outputs", "words"), [([], "no output"), (["y"], '"y"'), (3, "list")])
def test_bad_outputs_are_refused(outputs, words):
    with pytest.raises(lite.InvalidInput, match=words):
        lite.Network(branches(), outputs=outputs)


def test_every_keyword_can_be_given_as_text():
    for cls in (lite.Network, lite.Model):
        for name, keyword in list(inspect.signature(cls).parameters.items())[1:]:
            value = options.from_text(name, "1", None)
            if keyword.default is not None:
                assert type(value) is type(keyword.default), name
            elif name in ("outputs", "shape_ranges"):
                assert value == ("1",)
            else:
                assert isinstance(value, keyword.annotation.__args__[0]) or name == "tuning", name


def test_c_sets_options_by_name(api, opened):
    network = api.network()
    for name, value in (
        *(("deterministic", "true"), ("reuse_memory", "0"), ("memory_limit", "100000000")),
        *(("threads", "3"), ("device", "cpu"), ("low_memory", "1"), ("low_memory", "")),
        *(("outputs", "checked"), ("outputs", ""), ("outputs", "doubled")),
    ):
        api.set_option(network, name.encode(), value.encode())
    api.set_cpu_threads_number(network, 2)
    api.load(network, branches())
    last = next(settings for settings in opened if settings.memory_limit)  # the others are probes
    assert (last.deterministic, last.reuse_memory, last.low_memory) == (True, False, False)
    assert (last.memory_limit, last.threads) == (10**8, 3)
    assert api.run(network, "doubled", a=A, b=A).tolist() == [2, 4]
    with pytest.raises(Failure, match="has not loaded"):
        api.set_option(network, b"threads", b"1")


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        (b"thread", b"1", 'no option "thread"; there are "device", "threads"'),
        (b"threads", b"two", "`threads` is a number"),
        (b"assertions", b"no", "`assertions` is true or false"),
    ],
)
def test_a_bad_option_is_refused(api, name, value, words):
    with pytest.raises(Failure, match=words):
        api.set_option(api.network(), name, value)


@pytest.mark.parametrize(("writer", "shape"), [("1.4.0-rc1", PLAIN), ("1.4.0", DILATED)])
def test_the_writer_can_be_named_in_c_and_in_the_old_api(api, writer, shape):
    old, network = ml.LiteNetwork(), api.network()
    with pytest.raises(Failure, match="`writer`"):
        api.load(network, AMBIGUOUS)
    old.set_option("writer", writer)
    old.load(AMBIGUOUS)
    (output,) = ml.get_model_io_info(AMBIGUOUS, writer=writer).outputs
    assert tuple(output.config_layout.shapes) == shape
    name = old.get_output_name(0)
    api.set_option(network, b"writer", writer.encode())
    api.load(network, AMBIGUOUS)
    assert old.get_io_tensor(name).to_numpy().shape == api.run(network, name).shape == shape


@pytest.mark.parametrize(
    ("policy", "flags", "switches"),
    [
        (1, [], (False, False)),
        (4, ["--reproducible"], (True, False)),
        (2 | 8, ["--fast-run"], (False, True)),
        (2 | 4, ["--fast-run", "--reproducible"], (True, True)),
    ],
)
def test_a_policy_means_the_same_everywhere(api, opened, tmp_path, policy, flags, switches):
    def last():
        settings = opened[-1]
        opened.clear()
        return settings.deterministic, settings.search_kernels

    (tmp_path / "affine.mge").write_bytes(affine())
    assert CliRunner().invoke(RUN, [str(tmp_path / "affine.mge"), *flags]).exit_code == 0
    assert last() == switches

    old, network = ml.LiteNetwork(), api.network()
    old.set_network_algo_policy(policy)
    old.load(affine())
    assert last() == switches
    api.set_network_algo_policy(network, policy)
    api.set_network_algo_fastrun_config(network, 1, 0)
    api.load(network, affine())
    assert last() == switches


def test_a_policy_after_loading_keeps_the_tensors(api, opened):
    network = api.network(affine())
    api.run(network, x=X)
    y, first = api.view(api.io(network, "y")), opened[-1]
    api.set_network_algo_policy(network, 4)
    assert opened[-1].deterministic and not first.deterministic
    opened.clear()
    api.set_network_algo_policy(network, 4 | 1)
    assert not opened
    api.run(network, x=2 * X)
    assert np.array_equal(y, 4 * X + 1)
    api.tensor_reshape(api.io(network, "x"), [6], 1)
    api.run(network)
    assert opened[-1].deterministic
