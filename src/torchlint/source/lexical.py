"""Regular expressions that tell code from strings and comments far faster than a tokenizer."""


def _quoted(quote: str) -> str:
    escape = r"\\(?:\r\n|[\s\S])"
    long = rf"[^{quote}\\]*(?:(?:{escape}|{quote}(?!{quote * 2}))[^{quote}\\]*)*"
    short = rf"[^{quote}\\\r\n]*(?:{escape}[^{quote}\\\r\n]*)*"
    # The closing quotes are optional, so that an unclosed string never makes the search backtrack.
    return f"{quote * 3}{long}(?:{quote * 3})?|{quote}{short}{quote}?"


STRING = _quoted('"') + "|" + _quoted("'")  # without its prefix
COMMENT = r"#[^\r\n]*"
