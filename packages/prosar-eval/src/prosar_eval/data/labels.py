"""One spelling for a label, whichever file or type it came from."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_DECIMAL = re.compile(r"[+-]?\d+([.,]\d*([eE][+-]?\d\d?)?|[eE][+-]\d\d?)?")
_AS_NUMBER = {"": "nan", "true": "1", "false": "0", "yes": "1", "no": "0"}


def canonical_labels(labels: Any, dtype: type = str) -> NDArray[Any]:
    """Labels as text, in which 1, 1.0 and 1.0e+00 are all "1" and a missing label is ""."""
    codes, distinct = pd.factorize(
        labels if isinstance(labels, pd.Series) else np.asarray(labels, dtype=object)
    )
    return np.array([*map(_canonical, distinct), ""], dtype)[codes]


def step_labels(labels: NDArray[np.str_]) -> NDArray[Any]:
    """Canonical labels as floats, NaN for "", if all are numbers or truth values."""
    codes, distinct = pd.factorize(labels.ravel())
    try:
        numbers = [float(_AS_NUMBER.get(label.lower(), label)) for label in distinct]
    except ValueError:
        return labels
    return np.array(numbers)[codes].reshape(labels.shape)


def refuse_regression(labels: Any, *, declared: bool = False) -> None:
    """Refuse labels that are quantities: fractions, or widely spread numbers, that rarely recur."""
    distinct = pd.Series(np.unique(canonical_labels(np.ravel(labels))))
    numbers = pd.to_numeric(distinct[distinct != ""], errors="coerce")
    rare = numbers.notna().all() and len(numbers) > max(np.size(labels) / 3, 4)
    spread = rare and len(numbers) > 20 and np.ptp(numbers) > 1.5 * len(numbers)
    many = numbers.notna().all() and len(numbers) > 20
    if declared or spread or ((rare or many) and (numbers % 1 != 0).any()):
        raise ValueError(
            f"the labels are {len(numbers):,} different quantities, so this is regression and not "
            "classification; fit a regressor such as scikit-learn's RidgeCV to the vectors from "
            "`prosar embed` or model.transform(x)"
        )


def _canonical(label: object) -> str:
    text = label.decode() if isinstance(label, bytes) else str(label)
    text = unicodedata.normalize("NFC", text).strip()
    if text.lower() in ("true", "false"):
        return text.lower()
    # Bare digits stay as they are, so that "007" and very long codes survive.
    if text.isdigit() or not _DECIMAL.fullmatch(text):
        return "" if text == "?" else text
    number = float(text.replace(",", "."))
    return str(int(number)) if number.is_integer() else text
