"""Rows of a CSV file that are well formed, yet may be no data: totals, notes and second headers.

A row cannot tell, since Total is also a company. So it is refused until an option says what it is.
"""

import polars as pl

from mrclient.tables.datastore.blocks import has
from mrclient.tables.datastore.kinds import MARKERS
from mrclient.tables.datastore.options import Options

TOTALS = (
    "this looks like totals, which would be counted twice: {line!r}; "
    'pass totals="skip" to leave such rows out, or totals="keep" if they are data'
)
_TRANSLATED = "Totaal|Totale|Totalt|Summe|Gesamt|Gesamtergebnis|Insgesamt|Итого|合計|合计|总计"
_NOTE = "this looks like a note: {line!r}; pass footer_rows=, which is 0 if it is data"
_HEADER = "the header comes again; remove it, or pass header=True if this row is data"


def find(text: pl.Series, options: Options, mark: str, field: str, header: str) -> dict[str, str]:
    """The message and pattern of each kind that a block may have.

    Those patterns are slow. Most blocks are cleared by one search for the clues, which is quick.
    """
    kinds, is_all_data = [], options.is_exact or options.footer_rows == 0
    if options.totals == "skip" or not (options.totals or is_all_data):
        clue = rf"Total|TOTAL|{_TRANSLATED}|(?:totals?|[sS]um|SUM|All|Overall)[^a-z]*[(\n{mark}]"
        kinds.append((TOTALS, clue, _totals(mark, field)))
    if not is_all_data:
        clue, padding = "(?:Source|Note)s?:", "*" if header else "+"
        kinds.append((_NOTE, clue, f'(?:"{clue}[^"]*"|{clue}{field})(?:{mark} *){padding}'))
    if not (is_all_data or options.header) and (clue := pl.escape_regex(header)):
        kinds.append((_HEADER, clue, f"\ufeff?{clue}"))
    if not (kinds and has(text, "|".join(clue for _, clue, _ in kinds))):
        return {}
    likely = {why: rf"{row}\r?\n" for why, clue, row in kinds if has(text, clue)}
    return {why: row for why, row in likely.items() if has(text, f"(?m:^){row}")}


def _totals(mark: str, field: str) -> str:
    """A number, and "Total" in any cell. A label that may be a name must have no word after it."""

    def cell(content: str) -> str:
        return f' *(?:{content}|"(?:{content})") *'

    word, fields, end = rf'[^ "\n{mark}]+', f"(?:{field}{mark})*", r"(?: \([\w ]+\))?[:*.]*"
    total = cell(f"(?:(?i:(?:grand |sub[- ]?)?totals?)|{_TRANSLATED}){end}")
    phrase = f"(?:{word} ){{1,3}}(?:Total|TOTAL)|(?:Total|TOTAL):?(?: {word}){{1,3}}"
    label = cell(f"(?:{phrase}|[sS]um|SUM|Overall|All){end}")
    label = f'(?:{label}| *"Total, [^"]*" *)'
    number = rf'(?:[^\pL"\n{mark}]*[0-9]{field}| *"[^\pL"]*[0-9][^"]*" *)'
    no_word = cell("|".join([rf'[^\pL"\n{mark}]*', *map(pl.escape_regex, MARKERS)]))
    with_total = f"(?:{total}{mark}{fields}{number}|{number}{mark}{fields}{total})"
    with_label = f"{label}(?:{mark}{no_word})*{mark}{number}(?:{mark}(?:{number}|{no_word}))*"
    return f"{fields}(?:{with_total}(?:{mark}{field})*|{with_label})"
