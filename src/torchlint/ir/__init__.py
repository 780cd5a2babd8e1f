"""A small serializable form of a module, lowered once from LibCST."""
