import numpy as np
import pytest

from prosar_eval.tasks.archive import read_archive, write_archive


def test_a_saved_task_with_any_one_damaged_byte_is_whole_or_refused_by_name(tmp_path):
    path = tmp_path / "task.npz"
    write_archive(path, {"format": 1}, weights=np.arange(3.0))
    content, refusals = path.read_bytes(), []
    for place in range(len(content)):
        for change in (1, 12):  # in the right places, these mean encryption and bzip2
            damaged = bytearray(content)
            damaged[place] ^= change
            path.write_bytes(damaged)
            try:
                with read_archive(path, "task", 1) as (_, arrays):
                    weights = arrays["weights"]
            except ValueError as error:
                refusals.append(str(error))
            else:
                assert weights.tolist() == [0, 1, 2]
    assert set(refusals) == {f"{path} is damaged or is not a task: fit it again"}


def test_a_missing_task_is_not_called_damaged(tmp_path):
    with pytest.raises(FileNotFoundError), read_archive(tmp_path / "task.npz", "task", 1):
        pass
