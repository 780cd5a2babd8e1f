"""TL71: files that the project saves and cannot load again."""

from torchlint.rules.saved_files import prefixed_keys, refused_object

RULES = (refused_object.check, prefixed_keys.check)
