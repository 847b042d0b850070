"""`prosar_eval.data.files`, until its importers have moved."""

from prosar_eval.data.files import atomic as atomic
