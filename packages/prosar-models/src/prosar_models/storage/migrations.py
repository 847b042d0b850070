"""From each released checkpoint format to the next, in place."""

from typing import Any

import torch

from prosar_models.state import Tensors

_MOVED_IN_3 = {
    "restorer": "method.losses.restore",
    "predictor": "method.losses.predict",
    "patterns": "convolutions",
    "weighting": "feature_scaling",
}
_DEFAULT_STEPS_IN_2 = 300


def _from_1(record: dict[str, Any], groups: dict[str, Tensors]) -> None:
    """It had no random convolutions, and its settings always named what is now resolved."""
    settings = record["settings"]
    settings["patterns.features"] = 0
    record["plan"] |= {
        "pattern_positions": (),
        "auto_steps": settings["train.steps"],
        "anchors": settings["loss.anchors"],
        "learning_rate": settings["train.learning_rate"],
    }


def _from_2(record: dict[str, Any], groups: dict[str, Tensors]) -> None:
    """Its parts all stood in one module, under other names, and it took every reading as real."""

    def moved(name: str) -> str:
        part, rest = name.split(".", 1)
        return f"{_MOVED_IN_3.get(part, f'method.{part}')}.{rest}"

    record["settings"] |= {"data.covariate_noise": 0.0, "train.epochs": 50, "train.step_cap": 200}
    resolved = record["resolved"] = record.pop("plan")
    resolved["convolution_positions"] = resolved.pop("pattern_positions")
    resolved["event_span"], record["settings"]["prototypes.events"] = 0, False
    record["settings"] |= {"patterns.matches": 0, "loss.neighbour": 0}
    if record["parameters"]["preset"] == "default" and record["settings"]["train.steps"]:
        resolved["auto_steps"] = _DEFAULT_STEPS_IN_2
    unlimited = torch.full_like(groups["scaling"]["mean"], torch.inf)
    groups["scaling"] |= {"lower": -unlimited, "upper": unlimited}
    groups["final"] = groups.pop("served")
    for group in groups.keys() - {"scaling"}:
        groups[group] = {moved(name): value for name, value in groups[group].items()}
        if "feature_scaling.scale" in groups[group]:
            groups[group]["feature_scaling.size"] = torch.ones(())


def _from_3(record: dict[str, Any], groups: dict[str, Tensors]) -> None:
    """A stream's encoder held a network for forecasts, on which no embedding depended."""
    record["resolved"].pop("quantile_horizon", None)
    record.setdefault("own_parts", {})
    record.setdefault("notes", [])
    for group, tensors in groups.items():
        groups[group] = {
            name: value
            for name, value in tensors.items()
            if not name.startswith("method.encoder.window_network.")
        }


MIGRATIONS = (_from_1, _from_2, _from_3)
