"""A report as one offline HTML file, with its figures and tables saved beside it too."""

import warnings
import zlib
from base64 import b64encode
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogLocator, NullFormatter
from numpy.typing import NDArray
from PIL import Image

from featurelab.base.forks import fork_count, side_by_side
from featurelab.base.spreadsheet import write_csv
from featurelab.studies.models import settings
from featurelab.studies.report.headings import HEADINGS
from featurelab.studies.report.latex import latex_table

# Okabe and Ito's colours, which stay distinct to colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")

WIDTH = 9.2  # Inches: all of the page.
_DOTS_AN_INCH, _SVG_DOTS_AN_INCH = 300, 72
_QUICK_PNG = {"compress_type": zlib.Z_RLE}  # On flat colours it is nearly as small.
_STYLE = {
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titley": 1.0,  # Or each drawing would measure every label, to find where titles fit.
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "font.size": 9,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Journals refuse the default kind.
    "savefig.format": "svg",  # Whose measures of text the layout goes by.
    "svg.fonttype": "none",
    "text.parse_math": False,  # A class may be named "$5 or $10".
}


def _png(pixels: NDArray) -> str:
    """Return a picture as an address that holds it, so that the page needs no other file."""
    content = BytesIO()
    Image.fromarray(pixels).save(content, "PNG")
    return f"data:image/png;base64,{b64encode(content.getvalue()).decode()}"


_TEMPLATES = Environment(
    loader=PackageLoader("featurelab.studies.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    percent="{:.1%}".format,
    png=_png,
    number="{:,}".format,
    points=lambda share: f"{100 * share:+.1f}",
    ms=lambda microseconds: f"{microseconds / 1000:,.1f} ms",
    interval="{0.low:.1%} to {0.high:.1%}".format,
)


class Page:
    """A report's folder. Templates get it as `page`, and place its figures and tables.

    It gets the pages, `figures/NAME` as SVG, PDF and PNG, and `tables/NAME` as CSV and LaTeX. Use
    the folder that `StudyFolder.results` yields.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._drawings: dict[str, Callable[[], str]] = {}

    def figure(self, name: str, draw: Callable[..., None], *arguments: Any) -> Markup:
        """Have `draw(figure, *arguments)` fill an empty figure, and return its place in the page.

        `write` draws and saves all of a page's figures together, and puts each there as SVG.
        """
        place = f"<!--figure {name}-->"  # Users' text is escaped, so it can't pass for this.
        self._drawings[place] = partial(self._draw, name, draw, *arguments)
        return Markup(place)

    def _draw(self, name: str, draw: Callable[..., None], *arguments: Any) -> str:
        path = self.folder / "figures" / f"{name}.svg"
        path.parent.mkdir(parents=True, exist_ok=True)
        settings: Any = ["default", _STYLE | {"svg.hashsalt": name}]
        with style.context(settings), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # The reader's fonts draw the text.
            figure = Figure((WIDTH, 3.6), dpi=_SVG_DOTS_AN_INCH, layout="constrained")
            draw(figure, *arguments)
            _plain_log_ticks(figure)
            _lay_out(figure)
            figure.savefig(path, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
            _save_for_print(figure, path)
        svg = path.read_text(encoding="utf-8")
        return svg[svg.index("<svg") :]

    def table(self, name: str, frame: pd.DataFrame, **formats: str) -> Markup:
        """Save a table without its index, and return it as HTML. Its CSV file has every digit.

        `formats` give some columns' fractional numbers a format specification, such as ".1%".
        """
        header = [str(column) for column in frame.columns]
        specs = [formats.get(column, ".3g") for column in header]
        rows = [list(map(_cell, row, specs)) for row in _values(frame)]
        if header[0] == "metric":
            rows = [[HEADINGS.get(name, name), *cells] for name, *cells in rows]
        header = [HEADINGS.get(column, column) for column in header]
        numeric = [dtype.kind in "iuf" for dtype in frame.dtypes]
        write_frame(self.folder / "tables" / f"{name}.csv", frame)
        _write(self.folder / "tables" / f"{name}.tex", latex_table(header, rows, numeric))
        html = _TEMPLATES.get_template("table.html")
        return Markup(html.render(header=header, rows=rows, numeric=numeric))

    def write(self, template: str, file: str = "report.html", **context: Any) -> Path:
        """Render a template that extends `base.html` as a page. All text is escaped."""
        page = _TEMPLATES.get_template(template)
        html = page.render(
            page=self,
            headings=HEADINGS,
            settings=settings,
            version=version("featurelab"),
            **context,
        )
        places, drawings = list(self._drawings), list(self._drawings.values())
        self._drawings.clear()
        with side_by_side(drawings, fork_count(len(drawings), may_use_keras=False)) as drawn:
            for number, svg in drawn:
                html = html.replace(places[number], svg)
        return _write(self.folder / file, html)


def write_frame(path: Path, frame: pd.DataFrame) -> None:
    """Write a table as CSV in which text stays text, without its index."""
    write_csv(path, list(map(str, frame.columns)), _values(frame))


def _values(frame: pd.DataFrame) -> list[list[Any]]:
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


def _write(path: Path, text: str) -> Path:
    path.write_text(text, encoding="utf-8", errors="backslashreplace")
    return path


def _cell(value: Any, spec: str) -> str:
    return format(value, spec) if isinstance(value, float) else "" if value is None else str(value)


def _save_for_print(figure: Figure, svg: Path) -> None:
    """Put a PDF and a PNG beside the SVG file that has just been drawn."""
    _keep_labels(figure)
    figure.savefig(svg.with_suffix(".pdf"), metadata={"CreationDate": None})
    figure.savefig(svg.with_suffix(".png"), dpi=_DOTS_AN_INCH, pil_kwargs=_QUICK_PNG)


def _lay_out(figure: Figure) -> None:
    """Place the axes once. While it has a layout engine, a figure is drawn twice for each file."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    figure.set_layout_engine(None)


def _keep_labels(figure: Figure) -> None:
    """Fix the axis labels where the last drawing put them, since placing them measures all text."""
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            drawn = axis.label.get_transform().transform(axis.label.get_position())
            axis.set_label_coords(*axes.transAxes.inverted().transform(drawn))


def _plain_log_ticks(figure: Figure) -> None:
    """Label logarithmic axes with plain numbers, since their usual labels are mathematics."""
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if axis.get_scale() == "log":
            low, high = sorted(axis.get_view_interval())
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
            axis.set_major_formatter("{x:,.10g}")
            axis.set_minor_formatter(NullFormatter())
