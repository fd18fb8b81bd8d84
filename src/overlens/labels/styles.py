"""Styles for QGIS, in the colours of the web map."""

import re
from collections.abc import Callable, Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from overlens.colours import GRADE_COLOURS, GREY, STATUS_COLOURS, YELLOW, Colour, cover_colours, outline_colours
from overlens.labels.names import NOT_OBSERVED
from overlens.labels.spelling import classes_by_column

_OUTLINE_MM = 0.4
_TINT, _COVER = 40, 170  # how opaque a fill is, of 255
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def style_for(
    columns: Sequence[str], values_of: Callable[[str], list[str]], fills: Mapping[str, Colour] | None = None
) -> str:
    """Return QML that colours a layer by its grades, statuses or classes, or else only outlines it.

    `values_of` gives a column's values, the commonest first. `fills` are the own colours of land-cover classes.
    """
    # Supplied shapes keep their own columns in front, so ours is the last.
    column = next((name for name in reversed(columns) if name in ("damage", "class")), None)
    if column is None:
        return _qml(None, {})
    if column == "damage":
        return _qml(column, GRADE_COLOURS)
    present = values_of(column)
    if fills:
        colours = cover_colours([fills.get(name, GREY) for name in present])
        return _qml(column, dict(zip(present, colours, strict=True)), filled=True)
    if present == ["building"] and "status" in columns and set(values_of("status")) <= set(STATUS_COLOURS):
        return _qml("status", STATUS_COLOURS)
    named = sorted(set(present) - {NOT_OBSERVED})
    own = columns[columns.index("score") :] if "score" in columns else ()
    by_probability = classes_by_column([name for name in own if name.startswith("p_")], named)
    classes = list(dict.fromkeys([*by_probability, *named, *present]))
    return _qml(column, dict(zip(classes, outline_colours(classes), strict=True)))


def _qml(column: str | None, colours: Mapping[str, Colour], *, filled: bool = False) -> str:
    root = Element("qgis", version="3.22.0", styleCategories="Symbology")
    renderer = SubElement(root, "renderer-v2", type="categorizedSymbol" if column else "singleSymbol")
    symbols = SubElement(renderer, "symbols")
    if column:
        renderer.set("attr", column)
        categories = SubElement(renderer, "categories")
        # The empty value takes all others, which would not be drawn without it.
        shown = {name: colour for name, colour in colours.items() if not _NOT_XML.search(name)} | {"": GREY}
        for number, (name, colour) in enumerate(shown.items()):
            label = name.replace("[%", "[ %") or "other"  # a legend runs what is between [% and %]
            SubElement(categories, "category", symbol=str(number), value=name, type="string", label=label)
            symbols.append(_symbol(number, colour, filled))
    else:
        symbols.append(_symbol(0, YELLOW, filled))
    return tostring(root, encoding="unicode")


def _symbol(number: int, colour: Colour, filled: bool) -> Element:
    rgb = ",".join(map(str, colour))
    settings = {
        "style": "solid",
        "color": f"{rgb},{_COVER if filled else _TINT}",
        "outline_style": "no" if filled else "solid",
        "outline_color": f"{rgb},255",
        "outline_width": str(_OUTLINE_MM),
        "outline_width_unit": "MM",
    }
    symbol = Element("symbol", name=str(number), type="fill")
    options = SubElement(SubElement(symbol, "layer", {"class": "SimpleFill"}), "Option", type="Map")
    for name, value in settings.items():
        SubElement(options, "Option", name=name, type="QString", value=value)
    return symbol
