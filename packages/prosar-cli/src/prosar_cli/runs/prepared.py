"""A prepared dataset, with where it came from and the keys that runs and results are stored by."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from prosar_cli.runs.configuration import DataSpec
from prosar_eval import Source
from prosar_eval.protocols.identity import digest, fingerprint
from prosar_eval.protocols.preparation import Holdout, PreparedDataset


class Prepared(PreparedDataset):
    def __init__(
        self, data: DataSpec, source: Source, holdout: Holdout | None, horizons: Sequence[int] = ()
    ) -> None:
        x = source.train
        long = np.median(x.lengths) >= (64 if x.has_dates or len(x) == 1 else 1000)
        super().__init__(
            source,
            kind="stream" if long and x.labels is None else "auto",
            holdout=holdout,
            univariate=data.univariate,
            target=data.target,
            horizons=horizons or None,
        )
        self.data, self.fingerprint = data, fingerprint(source.train)

    @cached_property
    def key(self) -> str:
        """A hash of everything about the data that decides a result."""
        test = None if self.source.test is None else fingerprint(self.source.test)
        kind = (self.source.name, self.source.benchmark is None)
        return digest(self.fingerprint, test, kind, self.univariate, self.pretraining.names)
