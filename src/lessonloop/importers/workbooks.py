"""Rows from an .xlsx workbook: those of the one visible sheet that has the header."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from lessonloop.core.errors import SetupError, describe
from lessonloop.core.values import Json
from lessonloop.importers.grids import HEADER_WITHIN, MAX_COLUMNS, Headings, Line, grid_rows, without_blanks
from lessonloop.importers.rows import MAX_BYTES, Row, Unreadable, problem

_LAST_LINE = 2**20  # of any worksheet


def workbook_rows(file: str, data: bytes, headings: Headings) -> Iterator[Row]:
    try:
        sheets = _sheets(file, data)
    except SetupError:
        raise
    except Exception as error:  # openpyxl lets through whatever its zip and XML readers raise
        raise SetupError(f"{file} is not a readable .xlsx workbook ({describe(error):.100}).") from None
    found = {
        name: header for name, lines in sheets.items() if (header := headings.find(lines[:HEADER_WITHIN]))
    }
    if not found:
        raise headings.missing(file, next(iter(sheets.values()), []))
    # A cover sheet may use one of the names in passing.
    found = {name: header for name, header in found.items() if headings.known(header) > 1} or found
    if len(found) > 1:
        raise SetupError(f"{file}: the sheets {' and '.join(map(repr, found))} each have a header. Keep one.")
    [(name, header)] = found.items()
    return grid_rows(file, header, sheets[name])


def _sheets(file: str, data: bytes) -> dict[str, list[Line]]:
    from openpyxl import load_workbook

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise SetupError(f"{file} holds more than {MAX_BYTES >> 20} MiB once unpacked. Split the file.")
    with (
        warnings.catch_warnings(action="ignore"),  # about styles and extensions, which are not read
        closing(load_workbook(io.BytesIO(data), read_only=True, data_only=True)) as values,
        closing(load_workbook(io.BytesIO(data), read_only=True)) as formulas,
    ):
        return {
            sheet.title: list(without_blanks(_lines(file, sheet, formulas[sheet.title])))
            for sheet in values.worksheets
            if sheet.sheet_state == "visible"
        }


def _lines(file: str, values: Any, formulas: Any) -> Iterator[Line]:
    # Some programs record a wrong size for the sheet, and rows beyond it would be dropped.
    values.reset_dimensions()
    formulas.reset_dimensions()
    for number, (cells, sources) in enumerate(zip(values.rows, formulas.rows, strict=True), 1):
        if number > _LAST_LINE:
            raise problem(file, number, "no worksheet has this many rows.")
        yield number, list(map(_value, cells[:MAX_COLUMNS], sources))


def _value(cell: Any, source: Any) -> Json:
    if cell.data_type == "e":
        return Unreadable(f"holds the error {cell.value}.")
    if cell.value is None and cell.data_type == "n" and source.data_type == "f":
        return Unreadable("holds a formula that was never calculated. Open the workbook and save it.")
    if isinstance(cell.value, str):
        return cell.value.replace("_x000D_", "\r").replace("\r\n", "\n")
    # A date is stored with a time, which nobody typed.
    return cell.value.isoformat().removesuffix("T00:00:00") if hasattr(cell.value, "year") else cell.value
