"""Tables as LaTeX, in ASCII so that any engine and font encoding takes them."""

import re
import textwrap
import unicodedata
from dataclasses import replace

from pylatexenc import latexencode

from brlbench.errors import Error
from brlbench.report.tables.content import TEXT_COLUMNS, Bold, Table, heading_lines
from brlbench.report.text import one_line, with_code

_LINES_ON_A_PAGE = 36
_LONGEST_LINE = 70  # characters; a wider cell would shrink its whole table
_MOST_LINES = 4  # of a cell
_COLUMN = 66  # characters that fit one of a paper's two columns, with little shrinking
_LABEL = re.compile(r"[A-Za-z0-9:._/ -]+")
# pylatexenc spells many more, but with packages or font encodings that a paper may lack.
_NEEDS_NO_PACKAGE = re.compile("(?![«»ÐðÞþĐđŊŋŉĄąĘęĮįŲų])[ -ſΑ-ω–—‘’“”…−≤≥≠≈∞√→]")
_KNOWN = latexencode.get_builtin_uni2latex_dict()
_SPELLINGS = {code: spelling for code, spelling in _KNOWN.items() if _NEEDS_NO_PACKAGE.match(chr(code))}
# Bare, these would be an option of \\, part of a ligature or another glyph.
_SPELLINGS |= str.maketrans({"[": "{[}", "]": "{]}", "`": "{`}", "-": "-{}"})
_SPELLINGS |= str.maketrans({"*": r"\ensuremath{\ast}", "|": r"\ensuremath{|}"})
# Common in our tables, and as text they would be bitmaps wherever cm-super is not installed.
_SPELLINGS |= str.maketrans({"µ": r"\ensuremath{\mu}", "†": r"\ensuremath{\dagger}", "‡": r"\ensuremath{\ddagger}"})
_SPELLINGS |= str.maketrans({"§": r"\ensuremath{\mathsection}", "¶": r"\ensuremath{\mathparagraph}"})
_SPELLINGS |= str.maketrans({"°": r"\ensuremath{^\circ}", "×": r"\ensuremath{\times}"})


def latex(table: Table, caption: str | None = None, label: str | None = None) -> str:
    """A float to \\input, or several for a long or a wide table. One that is too wide for a column spans the page."""
    if label is not None and not (isinstance(label, str) and _LABEL.fullmatch(label)):
        raise Error(f"a label takes letters, digits and any of : . _ / -, not {label!r:.60}")
    if caption is None:
        heading = f"{escape(table.title)}. {_prose(table.about)}"
    else:
        heading, table = escape(str(caption)), replace(table, notes=[table.about, *table.notes])
    rows = _LINES_ON_A_PAGE // max(len(_lines(cell)) for cells in table.columns.values() for cell in cells)
    pages = [(part, slice(start, start + rows)) for part in table.parts() for start in range(0, len(table), rows)]
    captions = [rf"\caption{{{heading}}}" + rf"\label{{{label}}}" * bool(label)]
    captions += [rf"\caption{{{heading} (continued)}}"] * (len(pages) - 1)
    floats = (_float(*page, text) for page, text in zip(pages, captions, strict=True))
    return "% Needs \\usepackage{booktabs,graphicx}\n" + "".join(floats)


def document(names: list[str]) -> str:
    """A document of the tables in these files."""
    preamble = [r"\documentclass{article}", r"\usepackage[margin=2cm]{geometry}", r"\usepackage{booktabs,graphicx}"]
    # TeX holds only so many floats that wait for a page.
    inputs = [rf"\input{{{name}}}" + (r"\clearpage" if i % 6 == 0 else "") for i, name in enumerate(names, 1)]
    return "\n".join([*preamble, r"\begin{document}", *inputs, r"\end{document}", ""])


def _float(table: Table, shown: slice, caption: str) -> str:
    kind = "table*" if sum(table.widths) > _COLUMN else "table"
    lines = [
        rf"\begin{{{kind}}}[htbp]",
        r"\centering\small\setlength{\tabcolsep}{4pt}",
        caption,
        r"\medskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join(map(_side, table.columns))}}}",
        r"\toprule",
        " & ".join(map(_heading, table.columns)) + r" \\",
        r"\midrule",
        *(" & ".join(map(_cell, row)) + r" \\" for row in table.rows[shown]),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\par\smallskip",
        rf"\parbox{{\linewidth}}{{\footnotesize {' '.join(map(_prose, table.legend))}}}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"


def _cell(cell: str) -> str:
    text = _stacked(_lines(cell), "t", "l")
    return rf"\textbf{{{text}}}" if isinstance(cell, Bold) and text else text


def _side(column: str) -> str:
    return "l" if column in TEXT_COLUMNS else "r"


def _heading(column: str) -> str:
    return _stacked(heading_lines(" ".join(_lines(column))), "b", _side(column))


def _stacked(lines: list[str], anchor: str, side: str) -> str:
    text = r"\\".join(map(escape, lines))
    return rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{text}\end{{tabular}}" if len(lines) > 1 else text


def _lines(text: str) -> list[str]:
    return textwrap.wrap(text, _LONGEST_LINE, max_lines=_MOST_LINES, placeholder="…") or [""]


def _prose(text: str) -> str:
    return with_code(text, escape, lambda key: rf"\texttt{{{escape(key)}}}")


def escape(text: str) -> str:
    rule = latexencode.UnicodeToLatexConversionRule(latexencode.RULE_DICT, _SPELLINGS)
    encoder = latexencode.UnicodeToLatexEncoder(
        conversion_rules=[rule], unknown_char_policy=_stand_in, unknown_char_warning=False
    )
    return encoder.unicode_to_latex(re.sub(r"(?<![\w-])-(?=\d)", "−", one_line(text)))


def _stand_in(character: str) -> str:
    """A letter without its accents, or else the character's number."""
    parts = unicodedata.normalize("NFKD", character)
    if parts == character or not character.isalnum():
        return escape(f"[U+{ord(character):04X}]")
    return "".join(escape(part) for part in parts if not unicodedata.combining(part))
