"""Each command is a thin shell over the public function of the same name."""

from collections.abc import Callable

from typer import Typer

import overlens
from overlens.cli import (
    completion,
    data,
    experiments,
    landcover,
    mapping,
    measuring,
    modelling,
    review,
    synthesis,
    training,
    view,
)

_COMMANDS: tuple[Callable[..., None], ...] = (
    *(mapping.buildings, mapping.damage, mapping.objects, landcover.landcover, mapping.classify, landcover.landing),
    *(view.view, review.refit, review.estimate, review.export),
    *(training.train, measuring.evaluate, modelling.quantise, modelling.wrap, measuring.score),
    *(synthesis.synth, experiments.run),
    *(data.inspect, data.convert, data.audit, mapping.demo),
)

app = Typer(
    help=overlens.__doc__,
    no_args_is_help=True,
    add_completion=False,  # its installer switches off PowerShell's policy on unsigned scripts
    rich_markup_mode=None,  # importing rich would double the time that --help takes
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.callback()(completion.options)
for command in _COMMANDS:
    app.command()(completion.with_suggestions(command))
