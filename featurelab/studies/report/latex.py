"""Tables as LaTeX that fits a page. It needs the graphicx package."""

_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " ", "\r": " "}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # After a row's \\, these would be its arguments.
    | {"²": r"$^2$", "µ": r"$\mu$"}
)
_ROWS_A_PAGE = 36
_COLUMNS_A_PAGE = 8


def latex_table(header: list[str], rows: list[list[str]], numeric: list[bool]) -> str:
    """Cut a table into blocks that each fit a page. Each repeats the columns that name a row."""
    n_names = max(1, min(2, (*numeric, True).index(True)))
    room = _COLUMNS_A_PAGE - n_names
    blocks = []
    for left in range(n_names, max(len(header), n_names + 1), room):
        columns = [*range(n_names), *range(left, min(left + room, len(header)))]
        for top in range(0, max(len(rows), 1), _ROWS_A_PAGE):
            lines = [[row[i] for i in columns] for row in [header, *rows[top : top + _ROWS_A_PAGE]]]
            blocks.append(_block(lines, "".join("r" if numeric[i] else "l" for i in columns)))
    return "% Needs \\usepackage{graphicx}.\n" + "\n\\bigskip\n".join(blocks)


def _block(lines: list[list[str]], alignment: str) -> str:
    first, *body = (" & ".join(cell.translate(_ESCAPES) for cell in row) + r" \\" for row in lines)
    shrink = r"\noindent\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    opening = [shrink, rf"\begin{{tabular}}{{{alignment}}}", r"\hline", first, r"\hline"]
    return "\n".join([*opening, *body, r"\hline", r"\end{tabular}}", ""])
