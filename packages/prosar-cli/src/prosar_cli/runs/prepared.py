"""A prepared dataset, with where it came from and the keys that runs and results are stored by."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from prosar_cli.runs.configuration import DataSpec
from prosar_eval import Source
from prosar_eval.protocols.identity import digest, fingerprint
from prosar_eval.protocols.preparation import Holdout, PreparedDataset
from prosar_models import data_kind


class Prepared(PreparedDataset):
    def __init__(
        self,
        data: DataSpec,
        source: Source,
        holdout: Holdout | None,
        settings: dict[str, Any],
        horizons: Sequence[int] = (),
    ) -> None:
        super().__init__(
            source,
            kind=data_kind(source.train, settings),
            holdout=holdout,
            univariate=data.univariate,
            target=data.target,
            horizons=horizons or None,
        )
        if data.known:
            source.train.select(data.known)  # a misspelt name is refused before any training
        self.data, self.fingerprint = data, fingerprint(source.train)

    @cached_property
    def key(self) -> str:
        """A hash of everything about the data that decides a result."""
        test = None if self.source.test is None else fingerprint(self.source.test)
        kind = (self.source.name, self.source.benchmark is None)
        return digest(
            self.fingerprint, test, kind, self.univariate, self.pretraining.names, self.horizons
        )
