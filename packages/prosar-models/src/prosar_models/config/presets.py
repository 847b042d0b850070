"""From a preset and dotted keys to a checked configuration."""

import difflib
from collections.abc import Mapping
from typing import Any, get_args, get_type_hints

from pydantic import TypeAdapter, ValidationError

from prosar_models.config.schema import Config

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {
        "data.covariate_noise": 1.0,
        "encoder.kind": "paper",
        "encoder.dropout": 0.1,
        "encoder.pooling": "max",
        "patterns.features": 0,
        "prototypes.time": 32,
        "prototypes.refine_every": 1,
        "prototypes.events": False,
        "bank.latent_momentum": 0.99,
        "view.warp": 0.0,
        "view.gain": 0.0,
        "view.offset": 0.0,
        "view.strong_noise": 0.1,
        "loss.intra": 1.0,
        "loss.inter": 1.0,
        "loss.steps": 0.0,
        "loss.restore": 0.0,
        "loss.predict": 0.0,
        "loss.temperature": 0.1,
        "loss.projection": 0,
        "train.epochs": 50,
        "train.step_cap": 600,
        "train.batch_size": 32,
    },
}

ABLATIONS: dict[str, dict[str, Any]] = {
    "Full": {},
    "GST": {"view.kind": "global"},
    "No-xS-T": {
        "view.max_shift": 0,
        "view.warp": 0,
        "view.amplitude_noise": 0,
        "view.gain": 0,
        "view.offset": 0,
    },
    "No-xN-T": {"view.strong_noise": 0, "view.mask_ratio": 0},
    "StaticProto": {"prototypes.refine_every": 0},
    "RandAug": {"view.kind": "random"},
    "Jitter": {"view.kind": "jitter"},
    "Cutout": {"view.kind": "cutout"},
    "Backbone": {"encoder.kind": "swapped"},
    "MI-filter": {"segments.mutual_information": True},
    "No-patterns": {"patterns.features": 0},
    "No-matches": {"patterns.matches": 0},
    "No-neighbours": {"loss.neighbour": 0},
    "No-weighting": {"patterns.neighbours": 0},
}


def check_settings(preset: str, settings: Mapping[str, Any] | None = None) -> Config:
    """Return the preset's configuration with `settings` laid over it, or say what is wrong."""
    if preset not in PRESETS:
        raise ValueError(f"unknown preset {preset!r}: choose from {', '.join(PRESETS)}")
    defaults = Config()
    known = defaults.flat()
    groups: dict[str, dict[str, Any]] = {}
    for key, value in {**PRESETS[preset], **(settings or {})}.items():
        if key not in known:
            close = difflib.get_close_matches(str(key), known, n=1, cutoff=0.5)
            hint = f"did you mean {close[0]}?" if close else "docs/settings.md lists them all"
            raise ValueError(f"unknown setting {key!r}: {hint}")
        group, name = key.split(".")
        if value in ("auto", "none"):
            allowed = get_args(get_type_hints(type(getattr(defaults, group)))[name])
            value = None if type(None) in allowed else value
        groups.setdefault(group, {})[name] = value
    try:
        return _CONFIG.validate_python(groups)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"][:2]))
        raise ValueError(f"setting {key} = {first['input']!r}: {first['msg']}") from None


_CONFIG = TypeAdapter(Config)
