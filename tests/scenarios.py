"""Programs as people wrote them for MegEngine Lite. They run unchanged under it and under lite.

    python tests/scenarios.py OUT.npz

`cases/scenarios.npz` is what MegEngine Lite 1.13.0 gives.
"""

import ctypes
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np

import megenginelite as ml

MODELS = Path(__file__).parents[1] / "models"
with np.load(MODELS / "digits_held_out.npz") as held_out:
    PIXELS = held_out["pixels"]


def load(name, config=None, io=None):
    network = ml.LiteNetwork(config, io)
    network.load(str(MODELS / name))
    return network


def run(network, output="probabilities"):
    network.forward()
    network.wait()
    return network.get_io_tensor(output).to_numpy()


def batched_classification():
    io = ml.LiteNetworkIO()
    io.add_input(ml.LiteIO("pixels", layout=ml.LiteLayout([8, 1, 8, 8], "float32")))
    network = load("digits.mge", io=io)
    batch = ml.TensorBatchCollector(
        [8, 1, 8, 8], device_type=ml.LiteDeviceType.LITE_CPU, tensor=network.get_io_tensor("pixels")
    )
    results = []
    for image in PIXELS[:32]:
        if batch.collect(image) == 7:
            results.append(run(network, "digit"))
            batch.free(range(8))
    return np.concatenate(results)


def changing_shapes():
    network, results = load("edges_v1.mge"), []
    image = network.get_io_tensor(network.get_input_name(0))
    for shape in ([1, 1, 8, 8], [2, 1, 5, 16], [3, 1, 4, 4], [1, 1, 8, 8]):
        image.layout = ml.LiteLayout(shape, "float32")
        image.set_data_by_copy(PIXELS.ravel()[: np.prod(shape)].tolist())
        results += [run(network, "edges").ravel(), network.get_io_tensor("edges").layout.shapes]
    return np.concatenate(results)


def zero_copy():
    network, results = load("digits.mge"), []
    pixels, probabilities = np.zeros((1, 1, 8, 8), "float32"), np.zeros((1, 10), "float32")
    network.get_io_tensor("pixels").set_data_by_share(pixels)
    network.get_io_tensor("probabilities").set_data_by_share(probabilities)
    for image in PIXELS[:4]:
        pixels[0] = image
        network.forward()
        network.wait()
        results.append(probabilities.copy())
    return np.concatenate(results)


def async_with_callback():
    network, results, done = load("digits.mge"), [], threading.Semaphore(0)

    def finished():
        done.release()
        return 0

    network.async_with_callback(finished)
    for image in PIXELS[:4]:
        network.get_io_tensor("pixels").set_data_by_copy(image[None])
        network.forward()
        assert done.acquire(timeout=30)
        results.append(network.get_io_tensor("probabilities").to_numpy())
    return np.concatenate(results)


def finish_callback():
    network, results = load("edges_v1.mge"), []

    def finished(outputs):
        results.extend(tensor.to_numpy() for io, tensor in outputs.items() if io.name == "edges")
        return 0

    network.set_finish_callback(finished)
    network.get_io_tensor("image").set_data_by_copy(PIXELS[:2])
    run(network, "edges")
    return np.concatenate(results)


def shared_weights_across_threads():
    source, results = load("digits.mge"), {}
    networks = [ml.LiteNetwork() for _ in range(3)]
    for network in networks:
        network.share_weights_with(source)

    def work(number):
        for index in range(number, 30, 3):
            networks[number].get_io_tensor("pixels").set_data_by_copy(PIXELS[index : index + 1])
            results[index] = run(networks[number])

    threads = [threading.Thread(target=work, args=(number,)) for number in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return np.concatenate([results[index] for index in range(30)])


@ml.LiteDecryptionFunc
def xor(data, size, key, key_size, plain):
    if plain:
        ctypes.memmove(plain, bytes(byte ^ key[0] for byte in ctypes.string_at(data, size)), size)
    return size


def custom_decryption():
    ml.LiteGlobal.register_decryption_and_key("scenario_xor", xor, [1])
    ml.LiteGlobal.update_decryption_key("scenario_xor", [0x55])
    config = ml.LiteConfig()
    config.bare_model_cryption_name = "scenario_xor"
    with tempfile.TemporaryDirectory() as folder:
        secret = Path(folder, "secret.mge")
        secret.write_bytes(bytes(byte ^ 0x55 for byte in (MODELS / "digits.mge").read_bytes()))
        network = load(secret, config)
    network.get_io_tensor("pixels").set_data_by_copy(PIXELS[:3])
    return run(network)


ALL = [
    batched_classification,
    changing_shapes,
    zero_copy,
    async_with_callback,
    finish_callback,
    shared_weights_across_threads,
    custom_decryption,
]

if __name__ == "__main__":
    np.savez_compressed(sys.argv[1], **{scenario.__name__: scenario() for scenario in ALL})
