"""Hashes by which a text is known again. Checkpoints and sheets store them, so none may ever change."""

import re
import unicodedata

from stance.paper.documents import digest

CELL_CHARACTERS = 32_000  # Excel holds 32,767, and spills the rest into later rows
NOT_ALPHANUMERIC = bytes(code for code in range(128) if not chr(code).isalnum())
# What a spreadsheet puts for a character that its encoding lacks, and what UTF-8 looks like in another encoding.
SIGNS_OF_DAMAGE = re.compile("[?_\x80-\x9f\ufffd]|[ÂÃÄÅÐÑâð][^\x00-\x7f]")
EMOJI = re.compile("[\u2600-\u27bf\U0001f000-\U0001faff]")


def spelling(text: str) -> str:
    """What a spreadsheet leaves as it is, though it cuts a cell at 32,767 characters."""
    return unicodedata.normalize("NFC", "".join(text.split())).replace("'", "")[:20_000]


def text_mark(text: str) -> str:
    """It outlasts a spreadsheet that puts ? for what cp1252 lacks, so texts that differ only in signs share one."""
    spelled = spelling(text.lstrip()[:CELL_CHARACTERS])
    letters = spelled.encode("ascii", "ignore").translate(None, NOT_ALPHANUMERIC).decode()
    return digest(letters if 2 * len(letters) > len(spelled) else spelled)


def exact_mark(text: str) -> str:
    """It tells 'Great plan 👍' from 'Great plan 👎'."""
    return digest(spelling(text.lstrip()[:CELL_CHARACTERS]))


def is_intact(text: str) -> bool:
    """Whether it has surely lost no character on its way. An emoji shows that the way had room for any."""
    return bool(EMOJI.search(text)) or not SIGNS_OF_DAMAGE.search(text)
