"""Excel and OpenDocument workbooks as rows of text."""

import re
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile, is_zipfile

from python_calamine import CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from featurelab.base.errors import InputError
from featurelab.datasets.tables import limits
from featurelab.datasets.tables.columns import as_text, some
from featurelab.datasets.tables.files import Content, reading


def workbook_rows(content: Content) -> list[list[str]]:
    """Return every row of the named worksheet, or else of the only one that holds a table."""
    path, data = content.path, content.buffer.to_pybytes()
    with reading(path, "Save it again as .xlsx."):
        if is_zipfile(BytesIO(data)):
            limits.check_unzipped(path, BytesIO(data), limits.MAX_EXCEL_BYTES)
        with CalamineWorkbook.from_filelike(BytesIO(data)) as book:
            page = _choose_page(path, book, content.sheet)
        limits.check_shape(path, (page.height, page.width), limits.MAX_TEXT_CELLS)
        rows = [as_text(row) for row in page.to_python(skip_empty_area=False)]
        if content.suffix in (".xlsx", ".xlsm"):
            _restore_zeros(data, page.name, rows)
    return rows


def _choose_page(path: Path, book: CalamineWorkbook, name: str | None) -> CalamineSheet:
    if name:
        titles = [title for title in book.sheet_names if title.casefold() == name.casefold()]
    else:
        titles = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    pages = [book.get_sheet_by_name(title, load_merged_cells=False) for title in titles]
    chosen = list(filter(_holds_table, pages)) or pages[:1]
    if len(chosen) != 1:
        problem = f"no sheet {name!r}" if name else "several sheets"
        titles = [page.name for page in chosen] or book.sheet_names
        raise InputError(f"{path} has {problem}; give --sheet one of {some(titles, 12)}.")
    return chosen[0]


def _holds_table(page: CalamineSheet) -> bool:
    return sum(len(row) - row.count("") > 1 for row in page.to_python(nrows=50)) > 1


def _restore_zeros(data: bytes, title: str, rows: list[list[str]]) -> None:
    """Give an id that Excel shows as 007 its zeros. Only openpyxl, which is slow, reads formats."""
    with ZipFile(BytesIO(data)) as archive:
        styles = [archive.read(name) for name in archive.namelist() if name.endswith("styles.xml")]
    if re.search(rb'formatCode="00+"', b"".join(styles)):
        from openpyxl import load_workbook

        page = load_workbook(BytesIO(data), read_only=True, data_only=True)[title]
        page.reset_dimensions()  # Some programs record a size that is too small.
        for texts, cells in zip(rows, page.iter_rows(), strict=False):
            for column, cell in enumerate(cells):
                if type(cell.value) is int and set(cell.number_format) == {"0"}:
                    texts[column] = texts[column].zfill(len(cell.number_format))
