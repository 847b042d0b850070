"""Checking an estimator's arguments and its data, and making the record of a new run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils import check_random_state

from prosar_models.config import check_settings, resolve
from prosar_models.config.schema import Kind
from prosar_models.io.inputs import Array, check_channels, checked_lengths
from prosar_models.model import OwnParts
from prosar_models.training import distributed, fitting
from prosar_models.training.state import Record

if TYPE_CHECKING:
    from prosar_models.estimator import ProSAR

_MIN_STEPS = 2


def new_record(
    model: ProSAR, arrays: list[Array], kind: Kind, names: Sequence[str] | None, own: OwnParts
) -> Record:
    """Describe a run of `model` on `arrays`: the training data, and any validation data."""
    steps = {} if model.steps is None else {"train.steps": model.steps}
    config = check_settings(model.preset, {**(model.settings or {}), **steps})
    seed = model.random_state
    if seed is None or isinstance(seed, np.random.RandomState):
        seed = check_random_state(seed).randint(2**31 - 1)
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**63:
        raise ValueError(f"the seed must be a whole number from 0 to 2**63 - 1, got {seed!r}")
    covariates = int(model.covariates)
    channels = arrays[0].shape[2] - covariates
    if covariates < 0 or channels < 1:
        raise ValueError(f"covariates={covariates} does not fit data of shape {arrays[0].shape}")
    if names is not None and len(set(names[:channels])) != channels:
        raise ValueError(f"{channels} channels need as many different names, got {list(names)}")
    check_channels(arrays[-1], channels, covariates)
    lengths = [checked_lengths(array) for array in arrays]
    if (time := min(int(length.max()) for length in lengths)) < _MIN_STEPS:
        raise ValueError(f"training needs series of {_MIN_STEPS} steps or more, got {time}")
    flat = config.flat()
    return Record(
        parameters={
            "steps": None if model.steps is None else config.train.steps,
            "random_state": None if model.random_state is None else int(seed),
            "preset": model.preset,
            "settings": model.settings and {key: flat[key] for key in model.settings},
            "covariates": covariates,
        },
        settings=flat,
        resolved=resolve(
            config,
            kind,
            series=int(np.count_nonzero(lengths[0])),
            time=int(lengths[0].max()),
            channels=channels,
            covariates=covariates,
            own_encoder=own.encoder,
        ),
        seed=distributed.from_main(int(seed)),
        names=None if names is None else tuple(map(str, names)),
        fingerprint=fitting.fingerprint(*arrays),
        own_parts=own.names(),
    )
