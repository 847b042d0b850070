"""A fitted classifier as one NumPy archive that holds no code."""

import json
import tempfile
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from prosar_eval.tasks.arrays import Array, Scaling
from prosar_eval.tasks.classification.head import Embedded, KernelHead
from prosar_eval.tasks.encoders import Encoder, embed_series

FORMAT = 2
_WITNESSES = 4
_TOLERANCE = 0.02  # Wide enough for another device or bfloat16, far below another model's change.


def save(path: Path, head: KernelHead, classes: Array, columns: tuple[str, ...] | None) -> None:
    """Write the file whole or not at all."""
    boxed = classes.dtype == object
    try:
        header = json.dumps(
            {"format": FORMAT, "columns": columns, "classes": classes.tolist() if boxed else None}
        )
    except TypeError as error:
        raise ValueError("these labels cannot be saved: use text or numbers") from error
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, "classifier.npz")
        np.savez(
            draft,
            header=header,
            classes=np.empty(0) if boxed else classes,
            series=head.landmarks.series,
            vectors=head.landmarks.vectors,
            mean=head.scaling.mean,
            spread=head.scaling.spread,
            widths=head.widths,
            shares=head.shares,
            weights=head.weights,
        )
        draft.replace(path)


def load(path: Path, encoder: Encoder) -> tuple[KernelHead, Array, tuple[str, ...] | None]:
    """What `save` was given. Refuses an encoder other than the one it was fitted with."""
    try:
        with path.open("rb") as stream, np.load(stream, allow_pickle=False) as file:
            header = json.loads(str(file["header"]))
            stored = dict(file)
        version, boxed, columns = header["format"], header["classes"], header["columns"]
        if version == 1:
            stored["shares"] = np.full(len(stored["widths"]), 1 / len(stored["widths"]))
        head = _head(stored) if version in (1, FORMAT) else None
        classes = stored["classes"] if boxed is None else np.array(boxed, dtype=object)
    except (ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
        raise ValueError(f"{path} is damaged or is not a classifier: fit it again") from error
    if head is None:
        raise ValueError(f"{path} has classifier format {version}: upgrade prosar-eval to read it")
    if not _same_encoder(encoder, head):
        raise ValueError(f"{path} was fitted with another model: use that one, or fit it again")
    return head, classes, None if columns is None else tuple(columns)


def _head(stored: dict[str, Array]) -> KernelHead:
    landmarks = Embedded(stored["series"], stored["vectors"])
    scaling = Scaling(stored["mean"], stored["spread"])
    return KernelHead(landmarks, scaling, stored["widths"], stored["shares"], stored["weights"])


def _same_encoder(encoder: Encoder, head: KernelHead) -> bool:
    witnesses = head.landmarks[:_WITNESSES]
    try:
        vectors = embed_series(encoder, witnesses.series)
    except ValueError:
        return False
    if vectors.shape != witnesses.vectors.shape:
        return False
    change = np.linalg.norm(vectors - witnesses.vectors) / (np.linalg.norm(vectors) or 1)
    return bool(change <= _TOLERANCE) and len(head.widths) == 1 + hasattr(encoder, "distance")
