"""Write reference.md from the docstrings of every public name: python docs/make_reference.py"""

import importlib
import inspect
import re
from pathlib import Path

PAGE = Path(__file__).with_name("reference.md")
PACKAGES = (
    "prosar_models",
    "prosar_eval",
    "prosar_augment",
    "prosar_proto",
    "prosar_dtw",
    "prosar_cli.figures",
)
INTRODUCTION = """# API reference

Generated from the docstrings by `python docs/make_reference.py`. [The Python API](python.md) is the
place to start.
"""


def signature(name, function):
    """The call without its annotations, which the docstrings say better."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return f"{name}{inspect.Signature(parameters)}"


def markdown(docstring):
    """Turn numpydoc's sections into lists."""
    prose, *sections = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(docstring), flags=re.M)
    parts = [prose.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        parts.append(f"\n*{title}*\n")
        for entry in re.split(r"\n+(?=\S)", body.strip()):
            first, _, rest = entry.partition("\n")
            name, colon, kind = first.partition(" : ")
            head = f"`{name}`: {kind}" if colon else first
            rest = " ".join(rest.split())
            parts.append(f"- {head}{' — ' if colon else ' '}{rest}" if rest else f"- {head}")
    return "\n".join(parts)


def methods(cls):
    """The public methods that a class itself defines and documents."""
    for name, member in vars(cls).items():
        function = getattr(member, "__func__", member)
        if inspect.isfunction(function) and function.__doc__ and not name.startswith("_"):
            yield name, function


def entry(name, value):
    call = value.__init__ if inspect.isclass(value) else value
    yield f"\n### {name}\n"
    if inspect.isfunction(call) and not getattr(value, "_is_protocol", False):
        yield f"`{signature(name, value)}`\n"
    yield markdown(value.__doc__ or "")
    for method, function in methods(value) if inspect.isclass(value) else ():
        yield f"\n**`.{signature(method, function)}`**\n\n{markdown(function.__doc__)}"


def render():
    lines = [INTRODUCTION, " · ".join(f"[{p}](#{p.replace('.', '')})" for p in PACKAGES)]
    for package in map(importlib.import_module, PACKAGES):
        lines.append(f"\n## {package.__name__}\n\n{markdown(package.__doc__)}")
        for name in sorted(package.__all__, key=str.lower):
            value = getattr(package, name)
            if inspect.isclass(value) or inspect.isfunction(value):
                lines.extend(entry(name, value))
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
