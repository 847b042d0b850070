"""Folders that hold a training and a test file."""

from pathlib import Path

from prosar_eval.data.messages import listed
from prosar_eval.data.reading import SUFFIXES


def split_files(folder: Path) -> tuple[Path, ...]:
    """The folder's `<Name>_TRAIN` and `<Name>_TEST` files in the best format; () without a pair."""
    files = {path.name.lower(): path for path in folder.iterdir()} if folder.is_dir() else {}
    pairs: dict[str, tuple[Path, ...]] = {}
    for suffix in SUFFIXES:
        for key, train in files.items():
            name = key.removesuffix(f"_train{suffix}")
            if name != key and name[:1] != "." and (test := files.get(f"{name}_test{suffix}")):
                pairs.setdefault(name, (train, test))
    # The archives ship further pairs, one a channel, beside the one named after the folder.
    if folder.name.lower() in pairs:
        return pairs[folder.name.lower()]
    if len(pairs) > 1:
        raise ValueError(
            f"{folder} holds several datasets ({listed(sorted(pairs))}); give each its own folder"
        )
    return next(iter(pairs.values()), ())
