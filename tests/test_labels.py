"""Files of labels, and the top classes by name."""

import numpy as np
import pytest

import lite
from command_line import DIGITS
from lite.inputs.labels import labels_for, top_by_output

MODEL = lite.Model(DIGITS)
NAMES = "zero one two three four five six seven eight nine".split()


@pytest.mark.parametrize(
    ("name", "text"),
    [("l.txt", ""), ("l.txt", "\ufeff \r\n\r\n"), ("l.json", "[]"), ("l.json", '{"id2label": {}}')],
)
def test_an_empty_file_of_labels_is_an_error(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    with pytest.raises(lite.InvalidInput, match="holds no labels"):
        labels_for(MODEL, tmp_path / name)


def test_a_batch_as_long_as_the_labels_is_not_taken_for_classes():
    top = top_by_output({"digit": np.arange(10), "scores": np.eye(10)[::-1]}, NAMES, 1)
    assert list(top) == ["scores"] and [entry["label"] for entry in top["scores"]] == NAMES[::-1]
    assert top_by_output({"scores": np.arange(10)}, NAMES, 1) == {
        "scores": [{"item": 0, "index": 9, "value": 9, "label": "nine"}]
    }
