"""What a profile may keep of a command line.

A password can look like any word, so this keeps only what is known to be none.
"""

import os
import re
from collections.abc import Sequence

HIDDEN = "***"

# A short option may have its value joined to it, as in -pPASSWORD.
_OPTION = re.compile(r"--[a-z][a-z\d_.-]{0,39}(=|$)|-[A-Za-z]=?|[A-Za-z_][\w.]{0,39}=(?=[^=])")
_NUMBER = re.compile(r"-?\d{1,6}|-?\d{0,6}\.\d{1,6}|\d(\.\d{1,6})?e-?\d{1,2}")
_MODULE = re.compile(r"[A-Za-z_][\w.]*")
_OF_A_SECRET = re.compile(r"pass|pw|token|secret|key|auth|cred|pin|otp|code|^-.$", re.IGNORECASE)


def without_secrets(command: Sequence[str]) -> list[str]:
    """The program, the names of its options, and values that are small numbers or files."""
    kept, option = list(command[:1]), ""
    is_python = bool(command) and os.path.basename(command[0]).startswith("python")
    for word in command[1:]:
        if is_python and option == "-m" and _MODULE.fullmatch(word):
            shown, option, is_python = word, "", False
        elif _takes_secret(option):  # unless that was a switch, and this is the next option
            shown, option = HIDDEN, option if word.startswith("-") else ""
        elif named := _OPTION.match(word):
            name, value = named[0].removesuffix("="), word[named.end() :]
            shown, option = named[0] + _value(value, name), "" if value else name
        else:
            shown, option = _value(word, option), ""
            is_python = False
        kept.append(shown)
    return kept


def _takes_secret(option: str) -> bool:
    """Whether the option's value is hidden whatever it looks like. One letter says nothing."""
    return len(option) > 2 and bool(_OF_A_SECRET.search(option))


def _value(value: str, option: str) -> str:
    if value in ("", "--") or (not _takes_secret(option) and os.path.exists(value)):
        return value
    return value if _NUMBER.fullmatch(value) and not _OF_A_SECRET.search(option) else HIDDEN
