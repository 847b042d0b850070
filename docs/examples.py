"""Find a page's examples, and renew their output and pictures: python -m docs.examples PAGE...

In a `console` block, each command follows "$ " and what it prints stands under it. A picture
images/NAME.png is the NAME.png that a command on its page writes.
"""

import contextlib
import io
import re
import runpy
import shlex
import sys
import tempfile
from pathlib import Path

from PIL import Image

from prosar_cli.app import main

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("packages/*/README.md")])
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", flags=re.S | re.M)
# Listings leave out how each file was read, and what depends on the machine or the hour.
LEFT_OUT = re.compile(r"^(Note: \w+\.csv: |Using |Finished ).*\n", flags=re.M)
PICTURE_COLOURS = 128  # a third of the bytes, and no visible change


def blocks(page: Path) -> list[tuple[str, str]]:
    """The language and the text of each code block."""
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def commands(language: str, text: str) -> list[tuple[str, str]]:
    """Each command of a block, with the output that is shown for it."""
    if language == "console":
        return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, flags=re.M)
    lines = text.replace("\\\n", " ").splitlines() if language == "sh" else []
    return [(command.strip(), "") for line in lines for command in line.split("&&")]


def write_example_files() -> None:
    runpy.run_path(str(ROOT / "examples" / "make_files.py"), run_name="__main__")


def run(command: str) -> str:
    """Run `prosar ...` or `head -N FILE` in this process, and return what it prints."""
    program, *arguments = shlex.split(command, comments=True)
    if program == "head":
        lines = Path(arguments[1]).read_text(encoding="utf-8").splitlines(keepends=True)
        return "".join(lines[: -int(arguments[0])])
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            main(arguments)
        except SystemExit as stop:
            if stop.code:
                raise RuntimeError(f"{command} ended with status {stop.code}") from None
    return printed.getvalue()


def keep_picture(source: Path | io.BytesIO, name: str) -> None:
    small = Image.open(source).convert("RGB").quantize(PICTURE_COLOURS, Image.Quantize.FASTOCTREE)
    small.save(ROOT / "docs" / "images" / name, optimize=True)


def _renewed(block: re.Match[str]) -> str:
    if block[1] != "console":
        return block[0]
    session = "".join(f"$ {command}\n{run(command)}" for command, _ in commands(*block.groups()))
    lines = map(str.rstrip, LEFT_OUT.sub("", session).strip().splitlines())
    return "\n".join(["```console", *lines, "```"])


def renew(page: Path) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_example_files()
        page.write_text(BLOCK.sub(_renewed, page.read_text(encoding="utf-8")), encoding="utf-8")
        for picture in Path().glob("*.png"):
            keep_picture(picture, picture.name)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        renew(Path(name).resolve())
