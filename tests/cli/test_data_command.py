import pandas as pd

from prosar_cli.commands.data import _describe
from prosar_eval import read


def test_inspect_counts_neither_padding_nor_empty_labels_as_a_class(capsys):
    activity = ["sit", "sit", "walk", None, "sit", "walk"]
    table = pd.DataFrame({"id": list("aaaabb"), "x": [0.5, 2, 1, 4, 3, 1], "activity": activity})
    _describe("recordings", read(table))
    assert "unlabelled (1), sit (3), walk (2)" in capsys.readouterr().out
