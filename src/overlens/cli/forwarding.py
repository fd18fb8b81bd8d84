"""Hand a command's arguments to the public function that has the same ones."""

from collections.abc import Callable, Mapping
from typing import Any

from overlens.cli.layout import Summary
from overlens.cli.options import band_numbers
from overlens.cli.terminal import reporting, show


def forward(arguments: Mapping[str, Any], function: Callable[..., Summary], in_words: Callable[[Summary], str]) -> None:
    """`arguments` is the command's `locals()`, before it has made any of its own."""
    options = {name: band_numbers(value) if name.endswith("bands") else value for name, value in arguments.items()}
    del options["json"]
    with reporting() as progress:
        summary = function(**options, progress=progress)
    show(summary, in_words, as_json=arguments["json"])
