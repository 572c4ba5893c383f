"""Keeping secrets out of what benchseal stores, shows and exports.

`names` and `forms` recognise a secret by what it is called and by how it is written. `values` collects
secrets from variables and credential files, `masker` hides them, and `scan` looks for them in files that
must not be altered.
"""

from benchseal.masking.masker import Masker
from benchseal.masking.names import looks_secret
from benchseal.masking.patterns import MASK
from benchseal.masking.profiles import ISOLATED_MARK, WITHHELD
from benchseal.masking.values import secrets_in

__all__ = ["ISOLATED_MARK", "MASK", "WITHHELD", "Masker", "looks_secret", "secrets_in"]
