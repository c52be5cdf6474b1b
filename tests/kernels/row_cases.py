"""Random calls of the operators on rows of numbers: those of transformers, and NMS."""

import numpy as np

from kernels import plain
from kernels.cases import Case
from kernels.hosts import Call
from lite.ir import suppression
from lite.ir.kernel_choices import ResidualPlace
from lite.kernels import operands


def linear(m):
    x = m.normal(m.number(2), 1, m.number(8, 40, 300), m.number(20, 200, 1700))
    outputs, activation, place = m.pick(m.number(20, 200), 128), m.activation(), m.pick(0, 1, 2)
    weight, bias = (
        m.normal(outputs, x.shape[-1]) / np.float32(x.shape[-1] ** 0.5),
        m.normal(outputs),
    )
    sums = x.astype("d") @ weight.T + bias
    residual = m.normal(*sums.shape)
    want = plain.activated(sums + residual * (place == ResidualPlace.BEFORE_ACTIVATION), activation)
    want += residual * (place == ResidualPlace.AFTER_ACTIVATION)
    inputs = [x, operands.pack_matrix(weight, m.lanes), np.pad(bias, (0, -outputs % m.lanes))]
    attributes = {
        "output_count": [outputs],
        "residual": [place],
        **operands.activations(activation),
    }
    return Case(Call("Linear", inputs + [residual] * bool(place), attributes), want, None)


def layer_norm(m):
    x = m.normal(m.number(3), m.number(40), m.number(1, 3), m.number(20, 300, 2000))
    x += np.float32(m.pick(0, 3, 1e4))
    rows = x.reshape(*x.shape[:2], -1)
    scale, bias = m.normal(2, rows.shape[-1])
    want = (plain.normalised(rows, 0.25) * scale + bias).reshape(x.shape)
    return Case(Call("LayerNorm", [x, scale, bias], {"epsilon": [0.25]}), want, None)


def attention_call(views, scale, heads=1):
    """Each of the `views` is a batch of matrices, which may be any view of an array."""
    inputs = []
    for view in views:
        base = view if view.base is None else view.base
        step, *steps = (stride // 4 for stride in view.strides)
        starts = (view.ctypes.data - base.ctypes.data) // 4 + step * np.arange(len(view))
        inputs += [base, starts, np.array([*view.shape[1:], *steps])]
    return Call("Attention", inputs, {"scale": [scale], "heads": [heads]})


def attention(m):
    heads, queries, keys = m.number(3), m.number(5, 40, 150), m.number(5, 40, 300)
    batch, depth, width = heads * m.number(2), m.number(5, 70), m.number(5, 70)

    def matrices(rows, columns, count=batch):
        """They lie in rows or in columns, with gaps, and perhaps between each other's."""
        order = m.pick((0, 1, 2), (1, 0, 2), (0, 2, 1))
        whole = m.normal(*np.take((count, rows + 1, columns + 2), order))
        view = whole.transpose(np.argsort(order))[:, 1:, :columns]
        return np.broadcast_to(view, (batch, rows, columns))

    q, k, v = matrices(queries, depth), matrices(keys, depth), matrices(keys, width)
    masks = [
        matrices(m.pick(1, queries), m.pick(1, keys, keys), m.pick(1, batch))
        for _ in range(m.number(3) - 1)
    ]
    scale = float(np.float32(m.pick(1, 3) / depth**0.5))
    want = plain.softmax(q.astype("d") @ k.swapaxes(1, 2) * scale + sum(masks)) @ v
    want = want.reshape(-1, heads, queries, width).swapaxes(1, 2)
    return Case(attention_call([q, k, v, *masks], scale, heads), want, None)


def suppress(m):
    """Whole corners make ties, and some boxes are empty or inside out."""
    corners = m.rng.integers(m.pick(10, 40), size=(m.number(3), m.number(5, 200), 2))
    boxes = np.concatenate([corners, corners + m.rng.integers(-1, 9, corners.shape)], 2).astype("f")
    boxes[0, -1, 2] = boxes[0, -1, 0] - 1
    threshold, count = m.pick(0.0, 0.25, 0.5, 1.0), m.number(5, 300)
    (want,) = suppression.mended(boxes, None, threshold, count)
    return Case(Call("Suppress", [boxes], {"threshold": [threshold], "count": [count]}), want, None)


KINDS = [linear, layer_norm, attention, suppress]
