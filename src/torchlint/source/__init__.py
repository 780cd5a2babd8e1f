"""Files as text: decoding, limits, parsing and suppression comments."""
