"""Whether a file comes from the network, so that the project has not written it itself."""

from torchlint.analysis.query.saved_files.origins import Origins
from torchlint.analysis.query.saved_files.sites import Site, text_of
from torchlint.ir import nodes
from torchlint.knowledge import saved_files as facts


def gives(origins: Origins, path: Site) -> bool:
    """Whether a path is made from a download's result, or its function downloads to that path."""
    parts = [part for site in (path, *origins.of(path)) for part in _parts(site)]
    earlier = [site for part in parts if _is_variable(part) for site in origins.of(part)]
    if any(_downloads(origins, site) for site in (*parts, *earlier)):
        return True
    beside = [site for site in _parts(path.at(path.function or path.path[0])) if _is_call(site)]
    is_online = any(site.callee in facts.DOWNLOADS for site in beside)
    words = _words(parts)
    return any(
        _downloads(origins, call) or (is_online and _writes(call))
        for call in beside
        if not words.isdisjoint(_words(_parts(call)))
    )


def _parts(site: Site) -> list[Site]:
    return [site.at(node) for node in nodes.walk(site.node)]


def _is_call(site: Site) -> bool:
    return type(site.node) is nodes.Call


def _is_variable(site: Site) -> bool:
    bindings = site.bindings() if type(site.node) is nodes.Name else []
    return any(not isinstance(each, nodes.Import | nodes.Function) for each in bindings)


def _words(parts: list[Site]) -> set[str]:
    """What two expressions for one path have in common: variables, attributes and file names."""
    found = {word for part in parts for word in (text_of(part) or "").split() if "." in word}
    for part in parts:
        node, is_whole = part.node, type(part.parent.node) is not nodes.Attribute
        is_called = getattr(part.parent.node, "function", None) is node
        if type(node) is nodes.Name and is_whole and not is_called:
            found.add(node.name)
        elif type(node) is nodes.Attribute and is_whole:
            owner = node.value if is_called else node  # `path.open()` concerns `path`
            if part.file.references.name_of(owner, part.path) is None:
                found.add(part.module.source.text[owner.start : owner.end])
    return found


def _downloads(origins: Origins, call: Site) -> bool:
    """Itself, or in the project's function that it runs."""
    if not _is_call(call):
        return False
    target = origins.target(call)
    is_function = target is not None and type(target.node) is nodes.Function
    return any(map(_fetches, [call, *(_parts(target) if target and is_function else ())]))


def _fetches(call: Site) -> bool:
    if call.callee in facts.SHELLS:
        command = call.module.source.text[call.node.start : call.node.end]
        return facts.DOWNLOADER.search(command) is not None
    return call.callee in facts.DOWNLOADS


def _writes(call: Site) -> bool:
    is_opened = "open" in (call.callee, call.method) and "wb" in map(text_of, _parts(call))
    return is_opened or call.method == "write_bytes"
