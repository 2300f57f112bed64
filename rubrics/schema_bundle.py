"""A schema and the files it refers to, as one document that needs no disk and no network.

Each file is embedded under an `$id` that says nothing of where it was, so a rubric has one digest on every machine.
jsonschema-rs has a `bundle` of its own, but that keeps absolute paths and drops the rest of a file that is referred
to by a fragment.
"""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urldefrag, urljoin, urlsplit

from evaldocket.rubrics.checks.parsing import ParseError, parse_strictly
from evaldocket.rubrics.checks.schemas import LATEST, Draft, children, draft_of, schema_doubts, schema_mistakes
from evaldocket.rubrics.errors import ConfigError, Place
from evaldocket.rubrics.values import Json, pointer
from evaldocket.rubrics.yamlfile import RubricError, YamlFile, read_text

_BUILT_IN = ("http://json-schema.org/draft", "https://json-schema.org/draft")  # The validator carries the metaschemas.


def read_schema(path: Path) -> Json:
    try:
        if path.suffix.lower() in (".yaml", ".yml"):
            file = YamlFile(path)
            file.raise_mistakes()
            return file.content
        text = read_text(path)
        return parse_strictly(text)
    except RubricError as error:
        what, _, remedy = error.mistakes[0].rpartition("; ")
        raise ConfigError(what, remedy) from None
    except ParseError as error:
        line = text.count("\n", 0, error.offset) + 1
        raise ConfigError(f"{path}:{line}: {error.message}", "a schema file holds one JSON value") from None


@dataclass
class _Document:
    content: Json
    path: Path
    draft: Draft
    entrance: Place | None  # The $ref in the root through which it was reached; None for the root itself.
    name: str = ""  # Its $id in the bundle.


class Bundle:
    """Gathers a schema and the files that it refers to into one document.

    `mirrors` says which folder holds the files published under a URL prefix.
    """

    def __init__(self, schema: Json, path: Path, mirrors: Mapping[str, Path] | None = None) -> None:
        self.mistakes: list[ConfigError] = []
        self.doubts: list[tuple[Place, str]] = []
        self._mirrors = dict(mirrors or {})
        self._documents: dict[Path, _Document] = {}
        self._identified: set[str] = set()
        self._references: list[tuple[_Document, Place, dict[str, Json], str, str]] = []

        root = self._add(copy.deepcopy(schema), path.resolve(), LATEST, None)
        for document, place, node, key, target in self._references:  # Grows as files are added.
            try:
                self._follow(document, place, node, key, target)
            except ConfigError as mistake:
                self._report(document, ConfigError(mistake.what, mistake.remedy, place))
        others = [document for document in self._documents.values() if document is not root]
        self.schema: Json = root.content
        if (others or root.name) and not self.mistakes:
            self.schema = _as_resource(root, root.draft)
            embedded = self.schema.setdefault(root.draft.definitions_key, {})
            embedded.update({document.name: _as_resource(document, root.draft) for document in others})

    def _add(self, content: Json, path: Path, inherited: Draft, entrance: Place | None) -> _Document:
        document = self._documents[path] = _Document(content, path, inherited, entrance)
        try:
            document.draft = draft_of(content, inherited)
            mistakes = schema_mistakes(content, document.draft)
        except ConfigError as mistake:
            mistakes = [mistake]
        for each in mistakes:
            self._report(document, each)
        if mistakes or not isinstance(content, dict):
            return document

        if "$schema" in content:
            content["$schema"] = document.draft.uri  # Other spellings would be looked for on the network.
        for place, text in schema_doubts(content, document.draft):
            self.doubts.append((place, text) if entrance is None else (entrance, f"in {path.name}, {text}"))
        published = str(content.get(document.draft.id_key, ""))
        if published.startswith(("http://", "https://")):
            # A schema's neighbours at its published address are its neighbours on disk.
            self._mirrors.setdefault(urljoin(published, "."), path.parent)
        try:
            self._references += self._scan(document, content, (), path.as_uri())
        except ValueError as error:
            self._report(document, ConfigError(f"a $ref or $id is not a URI ({error})", "correct it"))
        return document

    def _scan(
        self, document: _Document, node: dict[str, Json], place: Place, base: str
    ) -> Iterator[tuple[_Document, Place, dict[str, Json], str, str]]:
        draft = document.draft
        own = node.get(draft.id_key)
        if isinstance(own, str) and not own.startswith("#") and not (draft.legacy and "$ref" in node):
            base = urldefrag(urljoin(base, own)).url
            self._identified.add(base)
        for key in ("$ref", "$dynamicRef"):
            if isinstance(reference := node.get(key), str) and urldefrag(reference).url:
                yield document, (*place, key), node, key, urljoin(base, reference)
        for steps, child in children(node):
            yield from self._scan(document, child, (*place, *steps), base)

    def _follow(self, source: _Document, place: Place, node: dict[str, Json], key: str, target: str) -> None:
        address, fragment = urldefrag(target)
        if address.startswith(_BUILT_IN):
            return
        path = self._on_disk(address)
        if address in self._identified and (path not in self._documents or path == source.path):
            return
        if path is None:
            raise ConfigError(
                f'{key} "{node[key]}" is remote, and nothing is fetched', "save it and give the file's path"
            )
        if path not in self._documents:
            self._add(read_schema(path), path, source.draft, source.entrance or place)
        document = self._documents[path]
        document.name = document.name or self._name(document)
        node[key] = document.name + (f"#{fragment}" if fragment else "")

    def _on_disk(self, address: str) -> Path | None:
        from urllib.request import url2pathname  # Slow to import, and most schemas refer to no file.

        parts = urlsplit(address)
        if parts.scheme == "file" and not parts.netloc:
            return Path(url2pathname(parts.path)).resolve()
        for prefix, folder in self._mirrors.items():
            if address.startswith(prefix) and (path := folder / url2pathname(address.removeprefix(prefix))).is_file():
                return path.resolve()
        return None

    def _name(self, document: _Document) -> str:
        own = document.content.get(document.draft.id_key, "") if isinstance(document.content, dict) else ""
        number = list(self._documents).index(document.path)
        return urldefrag(str(own)).url if urlsplit(str(own)).scheme else f"bundled:/{number}/schema"

    def _report(self, document: _Document, mistake: ConfigError) -> None:
        if document.entrance is not None:
            what = f"in {document.path.name} at {pointer(mistake.inside) or 'the top'}, {mistake.what}"
            mistake = ConfigError(what, mistake.remedy, document.entrance)
        self.mistakes.append(mistake)


def _as_resource(document: _Document, around: Draft) -> dict[str, Json]:
    content: dict[str, Json] = document.content if isinstance(document.content, dict) else {"allOf": [document.content]}
    if document.draft.legacy and "$ref" in content:  # Beside a $ref, the $id and the embedded files would be ignored.
        kept = {key: content[key] for key in ("$schema", "definitions", "$defs") if key in content}
        content = kept | {"allOf": [{"$ref": content["$ref"]}]}
    if document.draft != around:
        content["$schema"] = document.draft.uri
    if document.name:
        content[document.draft.id_key] = document.name
    return content
