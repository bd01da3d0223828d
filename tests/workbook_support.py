"""Small .xlsx and .ods files, with the XML that spreadsheets write for each kind of cell."""

import datetime
import zipfile
from typing import NamedTuple
from xml.sax.saxutils import escape


class Error(NamedTuple):
    text: str


class Uncalculated(NamedTuple):
    formula: str


class EmptyResult(NamedTuple):
    formula: str


class Duration(NamedTuple):
    days: int


def save(path, sheets):
    """`sheets` is a list of rows, or a dict from names to such lists. None is an empty cell."""
    sheets = sheets if isinstance(sheets, dict) else {"Sheet1": sheets}
    parts = _xlsx(sheets) if path.suffix == ".xlsx" else _ods(sheets)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


def _xlsx_cell(place, value):
    match value:
        case None:
            return ""
        case Error(text):
            return f'<c r="{place}" t="e"><f>1/0</f><v>{text}</v></c>'
        case EmptyResult(formula):
            return f'<c r="{place}" t="str"><f>{formula}</f><v></v></c>'
        case Uncalculated(formula):
            return f'<c r="{place}"><f>{formula}</f><v /></c>'
        case bool():
            return f'<c r="{place}" t="b"><v>{value:d}</v></c>'
        case datetime.date():
            return f'<c r="{place}" s="1"><v>{(value - datetime.date(1899, 12, 30)).days}</v></c>'
        case Duration(days):
            return f'<c r="{place}" s="2"><v>{days}</v></c>'
        case str():
            return f'<c r="{place}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
    return f'<c r="{place}"><f>{value}</f><v>{value}</v></c>'


def _xlsx(sheets):
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    parts, listed, links = {}, "", ""
    for k, (name, rows) in enumerate(sheets.items(), 1):
        listed += f'<sheet name="{name}" sheetId="{k}" r:id="r{k}"/>'
        links += f'<Relationship Id="r{k}" Type="{kinds}/worksheet" Target="worksheets/{k}.xml"/>'
        body = "".join(
            f'<row r="{i}">'
            + "".join(_xlsx_cell(f"{chr(65 + j)}{i}", value) for j, value in enumerate(row))
            + "</row>"
            for i, row in enumerate(rows, 1)
        )
        parts[f"xl/worksheets/{k}.xml"] = f"<worksheet><sheetData>{body}</sheetData></worksheet>"
    main = f'<Relationship Id="r" Type="{kinds}/officeDocument" Target="xl/workbook.xml"/>'
    styles = '<cellXfs><xf numFmtId="0"/><xf numFmtId="14"/><xf numFmtId="46"/></cellXfs>'
    return parts | {
        "_rels/.rels": f"<Relationships>{main}</Relationships>",
        "xl/workbook.xml": f'<workbook xmlns:r="{kinds}"><sheets>{listed}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f"<Relationships>{links}</Relationships>",
        "xl/styles.xml": f"<styleSheet>{styles}</styleSheet>",
    }


def _ods_cell(value):
    def cell(attributes, text=""):
        return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"

    kind = "office:value-type"
    match value:
        case None:
            return "<table:table-cell/>"
        case Error(text):
            return cell(f'{kind}="string" office:string-value="" calcext:value-type="error"', text)
        case EmptyResult(formula):
            return f'<table:table-cell table:formula="of:={formula}"><text:p/></table:table-cell>'
        case Uncalculated(formula):
            return cell(f'table:formula="of:={formula}"')
        case bool():
            return cell(f'{kind}="boolean" office:boolean-value="{str(value).lower()}"')
        case datetime.date():
            return cell(f'{kind}="date" office:date-value="{value}"')
        case str():
            return cell(f'{kind}="string"', escape(value))
    return cell(f'table:formula="of:={value}" {kind}="float" office:value="{value}"')


def _ods(sheets):
    body = "".join(
        f'<table:table table:name="{name}">'
        + "".join(
            f"<table:table-row>{''.join(map(_ods_cell, row or [None]))}</table:table-row>"
            for row in rows
        )
        + "</table:table>"
        for name, rows in sheets.items()
    )
    return {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f"<office:document-content>{body}</office:document-content>",
    }
