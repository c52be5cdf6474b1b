"""`lite-run serve` speaks the Open Inference Protocol, to Triton's client and to plain ones."""

import gzip
import io
import json
import re

import numpy as np
import pytest
import tritonclient.http as triton
from PIL import Image
from tritonclient.utils import InferenceServerException

import dumps
import lite
from command_line import DIGITS, SEVEN
from lite.frontends.megengine import params as p
from servers import (
    JSON_LENGTH,
    assert_right,
    encoded,
    infer,
    picker,
    picker_case,
    serving,
    triton_inputs,
)

WORDS = "zero one two three four five six siebén eight nine".split()
DTYPES = "float32 float16 int32 int16 int8 uint8 bool".split()
PIXELS = {"pixels": np.load(SEVEN)}
LIMIT = 100_000


def mirror():
    """Gives back an input of each type, transposed."""
    w, flip = dumps.Writer(), p.Dimshuffle((1, 0))
    return w.v2(**{f"{t}_out": w.op("Dimshuffle", flip, w.input(t, (2, 3), t)) for t in DTYPES})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    models = {"picker": picker(), "mirror": mirror(), "twice v1.2": dumps.affine()}
    for name, dump in models.items():
        (folder / f"{name}.mge").write_bytes(dump)
    (folder / "words.txt").write_text("\r\n".join(WORDS), "utf-8-sig")
    flags = ["--labels", f"digits:{folder / 'words.txt'}", "--max-request-bytes", "100kB"]
    with serving(DIGITS, *sorted(folder.glob("*.mge")), *flags, "--threads", 1) as server:
        yield server
        assert " ERROR " not in server.log()


@pytest.fixture
def client(server):
    with server.client() as client:
        yield client


def test_health_and_metadata(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("digits") and client.is_model_ready("digits", "1")
    assert not client.is_model_ready("digit") and not client.is_model_ready("digits", "2")
    about = client.get_server_metadata()
    assert (about["name"], about["version"]) == ("lite", lite.__version__)
    assert "binary_tensor_data" in about["extensions"]
    index = client.get_model_repository_index()
    assert [entry["name"] for entry in index] == ["digits", "mirror", "picker", "twice v1.2"]
    assert index[0] == {"name": "digits", "version": "1", "state": "READY", "reason": ""}
    model = client.get_model_metadata("digits")
    assert model["inputs"] == [{"name": "pixels", "datatype": "FP32", "shape": [1, 1, 8, 8]}]
    assert model["outputs"] == [
        {"name": "digit", "datatype": "INT32", "shape": [1]},
        {"name": "probabilities", "datatype": "FP32", "shape": [1, 10]},
    ]
    config = client.get_model_config("digits")
    assert (config["max_batch_size"], config["input"][0]["data_type"]) == (0, "TYPE_FP32")


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("sizes", [(1, 8, 8), (3, 5, 17)])
def test_inference(client, binary, sizes):
    feed, expected = picker_case(np.random.default_rng(1), *sizes)
    assert_right(infer(client, "picker", feed, expected, binary), expected)


@pytest.mark.parametrize("binary", [True, False])
def test_every_type_keeps_its_values(client, binary):
    feed = {"bool": np.array([[1, 0, 0], [1, 1, 0]], bool)}
    for name in DTYPES[:-1]:
        limits = np.finfo(name) if name.startswith("float") else np.iinfo(name)
        feed[name] = np.array([[limits.min, limits.max, 0], [1, 2, 10 / 3]]).astype(name)
    forms = {name: binary or name == "float16" for name in feed}  # the client has no JSON for it
    inputs = [triton_inputs({name: feed[name]}, form)[0] for name, form in forms.items()]
    wanted = [triton.InferRequestedOutput(f"{name}_out", form) for name, form in forms.items()]
    result = client.infer("mirror", inputs, outputs=wanted)
    for name, values in feed.items():
        np.testing.assert_array_equal(result.as_numpy(f"{name}_out"), values.T, strict=True)


def test_an_id_a_version_and_chosen_outputs(client):
    wanted = [triton.InferRequestedOutput("digit")]
    result = client.infer("digits", triton_inputs(PIXELS), "1", wanted, request_id="a1")
    response = result.get_response()
    assert (response["id"], response["model_name"]) == ("a1", "digits")
    assert len(response["outputs"]) == 1 and result.as_numpy("digit") == 7


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_compressed_requests(client, algorithm):
    assert infer(client, "digits", PIXELS, request_compression_algorithm=algorithm)["digit"] == 7


def test_a_body_of_nothing_but_values(server):
    body = np.concatenate([PIXELS["pixels"]] * 2).tobytes()
    status, data = server.request("/v2/models/digits/infer", body, {JSON_LENGTH: "0"})
    assert status == 200 and data[-88:-80] == np.int32([7, 7]).tobytes()


def tensor(**changes):
    whole = {"name": "x", "datatype": "FP32", "shape": [2, 3], "data": [1, 2, 3, 4, 5, 6]}
    return {key: value for key, value in (whole | changes).items() if value is not None}


def request(**changes):
    return json.dumps({"inputs": [tensor(**changes)]}).encode()


AFFINE = "/v2/models/twice%20v1.2/infer"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (request(data=[[1, 2, 3], [4, 5, 6]]), [3, 5, 7, 9, 11, 13]),
        (b"\xef\xbb\xbf" + request(), [3, 5, 7, 9, 11, 13]),
        (request().decode().encode("utf-16"), [3, 5, 7, 9, 11, 13]),
        (
            request(data=["NaN", "-Infinity", np.inf], shape=[1, 3]),
            ["NaN", "-Infinity", "Infinity"],
        ),
    ],
    ids=["nested", "bom", "utf-16", "not finite"],
)
def test_json_as_people_write_it(server, body, expected):
    status, document = server.request(AFFINE, body)
    assert (status, document["outputs"][0]["data"]) == (200, expected)


BINARY = request(data=None, parameters={"binary_data_size": 24})
SPLIT = {JSON_LENGTH: str(len(BINARY))}
BAD = [
    (b"", {}, 400, "empty"),
    (b'{"inputs": [', {}, 400, "no JSON"),
    (b"[" * 50_000, {}, 400, "no JSON"),
    (b"[]", {}, 400, "must be a JSON object"),
    (b"{}", {}, 400, 'has no "inputs"'),
    (b'{"inputs": []}', {}, 400, "missing"),
    (json.dumps({"inputs": [tensor()] * 2}), {}, 400, "twice"),
    (json.dumps({"inputs": [tensor()], "outputs": [{"name": "z"}]}), {}, 400, 'no output "z"'),
    (request(name="z"), {}, 400, 'no input "z"'),
    (request(datatype="FP64"), {}, 400, 'must be FP32, not "FP64"'),
    (request(shape=[-1, 3]), {}, 400, "sizes from 0 up"),
    (request(shape=[2**30, 2**30]), {}, 400, "too large"),
    (request(shape=[1] * 100), {}, 400, "axes"),
    (request(shape=[2, 2]), {}, 400, "has 6 values, and its shape"),
    (request(data=[[1, 2], [3, 4], [5, 6]]), {}, 400, "do not have its shape"),
    (request(data=[1, 2, 3, 4, 5, None]), {}, 400, "holds null"),
    (request(data=[1, 2, 3, 4, 5, "6"]), {}, 400, 'holds "6"'),
    (request(data=[1, 2, 3, 4, 5, 1e300]), {}, 400, "float32"),
    (json.dumps({"inputs": [tensor()], "parameters": {"timeout": -1}}), {}, 400, "microseconds"),
    (request(data=None), {}, 400, 'has no "data"'),
    (request(parameters={"shared_memory_region": "a"}), {}, 400, "shared memory"),
    (BINARY + bytes(23), SPLIT, 400, "claims 24 bytes"),
    (BINARY + bytes(25), SPLIT, 400, "belong to no input"),
    (BINARY.replace(b"24", b"20") + bytes(20), SPLIT, 400, "needs 24"),
    (BINARY, {JSON_LENGTH: "9999"}, 400, JSON_LENGTH),
    (request(), {"Content-Encoding": "gzip"}, 400, "cannot be decompressed"),
    (gzip.compress(request())[:-4], {"Content-Encoding": "gzip"}, 400, "does not end"),
    (request(), {"Content-Encoding": "br"}, 415, "gzip or deflate"),
    (bytes(LIMIT + 1), {}, 413, "more than 100,000 bytes"),
    ([bytes(LIMIT // 2)] * 3, {}, 413, "more than 100,000 bytes"),  # with no length ahead
    (gzip.compress(bytes(LIMIT + 1)), {"Content-Encoding": "gzip"}, 413, "unpacks"),
]


@pytest.mark.parametrize(("body", "headers", "status", "cause"), BAD, ids=[row[3] for row in BAD])
def test_a_bad_request_gets_its_cause(server, body, headers, status, cause):
    got, document = server.request(AFFINE, body, headers)
    assert (got, list(document)) == (status, ["error"]) and cause in document["error"]
    assert server.request(AFFINE, request())[0] == 200


@pytest.mark.parametrize("value", [1.5, 2**31, "NaN", True])
def test_an_integer_input_takes_only_its_integers(server, value):
    index = tensor(name="index", datatype="INT32", shape=[1, 1, 1], data=[value])
    inputs = [tensor(shape=[1, 3, 3, 3], data=[0] * 27), index]
    status, document = server.request("/v2/models/picker/infer", json.dumps({"inputs": inputs}))
    assert status == 400 and '"index"' in document["error"]


def test_tritons_client_shows_the_cause(client):
    feed = picker_case(np.random.default_rng(0))[0]
    for model, change, pattern in [
        ("pickr", {}, r'\[404\] .*no model "pickr".*"picker"'),
        ("picker", {"x": feed["x"][:, :2]}, r"\[400\] .*shape"),
        ("picker", {"index": feed["index"] + 16}, r"\[422\] .*(index|range|bound)"),
    ]:
        with pytest.raises(InferenceServerException) as caught:
            infer(client, model, feed | change)
        assert re.match(pattern, str(caught.value))


@pytest.mark.parametrize(
    ("method", "path", "status", "cause"),
    [
        ("POST", "/predict", 404, "/v2/models/NAME/infer"),
        ("POST", "/", 404, "use /models/NAME"),
        ("GET", "/v2/models/digits/infer", 405, "takes POST"),
        ("POST", "/v2/models/digits/versions/2/infer", 404, 'no version "2"'),
    ],
)
def test_the_path_counts(server, method, path, status, cause):
    got, document = server.request(path, method=method)
    assert got == status and cause in document["error"]


@pytest.mark.parametrize("binary", [True, False])
def test_top_classes_by_name(client, binary):
    expected = infer(client, "digits", PIXELS)["probabilities"][0]
    wanted = [triton.InferRequestedOutput("probabilities", binary, class_count=2)]
    result = client.infer("digits", triton_inputs(PIXELS), outputs=wanted)
    row = result.as_numpy("probabilities")
    assert row.shape == (2,)  # the model declares no batch
    twice = triton_inputs({"pixels": np.concatenate([PIXELS["pixels"]] * 2)})
    assert client.infer("digits", twice, outputs=wanted).as_numpy("probabilities").shape == (2, 2)
    got = [(text.decode() if binary else text).split(":") for text in row]
    assert got[0][2] == "siebén"
    assert [(np.float32(value), int(index), name) for value, index, name in got] == [
        (expected[index], index, WORDS[index]) for index in np.argsort(-expected)[:2]
    ]


def test_a_picture_gets_its_top_classes(server):
    file = io.BytesIO()
    Image.fromarray(PIXELS["pixels"][0, 0].astype(np.uint8)).save(file, "PNG")
    status, document = server.request("/models/digits", file.getvalue())
    top = document["probabilities_top"]
    assert (status, document["digit"], len(top), top[0]["label"]) == (200, [7], 5, "siebén")
    assert top[0]["value"] == max(document["probabilities"][0])
    assert (
        server.request("/models/digits?top=1", file.getvalue())[1]["probabilities_top"] == top[:1]
    )
    assert server.request("/models/digits?top=0", file.getvalue())[0] == 400


def test_metrics(server):
    def counts():
        return np.array(
            [
                server.metric("lite_requests_total", model="digits", status="200"),
                server.metric("lite_requests_total", model="digits", status="400"),
                server.metric("lite_request_duration_seconds_count", model="digits"),
                server.metric("lite_run_duration_seconds_count", model="digits"),
                server.metric("lite_requests_total", model="picker"),
            ]
        )

    before, (body, headers) = counts(), encoded(PIXELS)
    for sent in (body, body, body[:-1]):
        server.request("/v2/models/digits/infer", sent, headers)
    assert list(counts() - before) == [2, 1, 2, 2, 0]
