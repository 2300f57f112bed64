"""How a call's images and PDFs reach a target: as private files for a program, and as a message's parts for a model."""

import base64
import io
import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from evaldocket.rubrics import attachments
from evaldocket.rubrics.attachments import KEY, NAME, media_type, name_in
from evaldocket.rubrics.case_files import Files, escaped
from evaldocket.rubrics.values import MISSING, Json, dumps

Message: TypeAlias = dict[str, Json]
PartMaker: TypeAlias = Callable[[str, str, str], Json]  # From a file's name, its media type and its base64.

_WRITTEN = re.compile(rf"""\{{["']\$file["']: ?["']({NAME.pattern})["']\}}""")  # As a template writes one.
_LONGEST_SIDE = 8000  # Pixels. Anthropic takes no more.


def written_in(text: str) -> set[str]:
    return set(_WRITTEN.findall(text))


@contextmanager
def as_paths(input: Json, files: Files) -> Iterator[Json]:
    """The input with a path under each attachment's "$file", and under no other. The files last for the block."""
    if not files:
        yield attachments.rewritten(input, escaped) if '$file"' in dumps(input) else input
        return
    with tempfile.TemporaryDirectory(prefix="evaldocket-", ignore_cleanup_errors=True) as folder:
        paths = {name: str(Path(folder, name).absolute()) for name in files}
        for name, path in paths.items():
            with open(path, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(files[name]())

        def changed(value: Json) -> Json:
            return {KEY: paths[name]} if (name := name_in(value)) in paths and name else escaped(value)

        if isinstance(input, str):  # A prompt, such as the one for the writer of `improve`.
            yield _WRITTEN.sub(lambda found: dumps({KEY: paths.get(found[1], found[1])}), input)
        else:
            yield attachments.rewritten(input, changed)


def openai_part(name: str, kind: str, data: str) -> Json:
    if kind == "application/pdf":
        return {"type": "file", "file": {"filename": name, "file_data": f"data:{kind};base64,{data}"}}
    return {"type": "image_url", "image_url": {"url": f"data:{kind};base64,{data}"}}


def anthropic_part(name: str, kind: str, data: str) -> Json:
    source = {"type": "base64", "media_type": kind, "data": data}
    return {"type": "document" if kind == "application/pdf" else "image", "source": source}


class Parts:
    """Puts each attachment of one request where its templates wrote it.

    Only a user's turn may hold one, and at Anthropic a tool's result. Anywhere else a number stands for it, and it
    goes under that number into the nearest user's turn.
    """

    def __init__(self, files: Files, make: PartMaker, *, in_results: bool) -> None:
        self._files, self._make, self._in_results = files, make, in_results
        self._encoded: dict[str, list[tuple[str, str]]] = {}  # By name, the media type and base64 of each part.
        self._numbers: dict[str, int] = {}
        self._waiting: list[Json] = []

    @property
    def sent(self) -> set[str]:
        return set(self._encoded)

    def placed(self, system: str, messages: list[Message]) -> tuple[str, list[Message]]:
        system, sent = self._numbered(system), list[Message]()
        for message in messages:
            role = message["role"]
            if self._waiting and sent and sent[-1]["role"] == "tool" and role not in ("tool", "user"):
                sent.append(self._with_waiting({"role": "user", "content": []}))
            if message.get("content"):
                inline = role == "user" or (role == "tool" and self._in_results)
                message = message | {"content": self._content(message["content"], inline=inline)}
            sent.append(self._with_waiting(message) if role == "user" and self._waiting else message)
        if self._waiting:
            asked = [n for n, each in enumerate(sent) if each["role"] == "user"]
            if asked and sent[-1]["role"] != "tool":
                sent[asked[-1]] = self._with_waiting(sent[asked[-1]])
            else:
                sent.append(self._with_waiting({"role": "user", "content": []}))
        return system, sent

    def named(self, value: Json) -> Json:
        """With the names again in place of the bytes, as it is stored."""
        names = {data: name for name, parts in self._encoded.items() for _, data in parts}

        def changed(item: Json) -> Json:
            return {KEY: name} if (name := names.get(attachments.encoded_in(item) or "")) else MISSING

        return attachments.rewritten(value, changed)

    def _with_waiting(self, message: Message) -> Message:
        """A turn's tool results must come first."""
        content = message.get("content") or []
        parts = content if isinstance(content, list) else [_text(content)]
        results = [each for each in parts if isinstance(each, dict) and each.get("type") == "tool_result"]
        waiting, self._waiting = self._waiting, []
        return message | {"content": [*results, *waiting, *(each for each in parts if each not in results)]}

    def _content(self, content: Json, *, inline: bool) -> Json:
        if isinstance(content, list):
            return [made for each in content for made in self._part(each, inline=inline)]
        text = content if isinstance(content, str) else dumps(content)
        if written_in(text).isdisjoint(self._files):
            return content
        return self._split(text) if inline else self._numbered(text)

    def _part(self, part: Json, *, inline: bool) -> list[Json]:
        if written_in(whole := dumps(part).replace('\\"', '"')).isdisjoint(self._files):
            return [part]
        if isinstance(part, str) or name_in(part):
            part = _text(part if isinstance(part, str) else whole)
        kind = part.get("type")
        if kind == "tool_result":
            return [part | {"content": self._content(part["content"], inline=self._in_results)}]
        if kind == "text":
            *first, last = self._split(part["text"]) if inline else [_text(self._numbered(part["text"]))]
            return [*first, last | {key: item for key, item in part.items() if key not in ("type", "text")}]
        if kind == "tool_use":  # A tool's own arguments.
            return [part]
        # A part that the target file spells out, as in {type: image_url, image_url: {url: "{{ input.scan }}"}}.
        made = [each for name in _WRITTEN.findall(whole) for each in self._part({KEY: name}, inline=inline)]
        detail = part["image_url"].get("detail") if isinstance(part.get("image_url"), dict) else None
        for each in made:
            each |= {key: item for key, item in part.items() if key == "cache_control"}
            if detail and "image_url" in each:
                each["image_url"]["detail"] = detail
        return made

    def _split(self, text: str) -> list[Json]:
        parts, at = [], 0
        for found in _WRITTEN.finditer(text):
            if found[1] in self._files:
                parts += [_text(text[at : found.start()]), *self._made(found[1])]
                at = found.end()
        parts.append(_text(text[at:]))
        return [each for each in parts if each.get("text", "a file").strip()]  # Anthropic refuses blank text.

    def _numbered(self, text: str) -> str:
        def label(found: re.Match[str]) -> str:
            if (name := found[1]) not in self._files:
                return found[0]
            if name not in self._numbers:
                self._numbers[name] = len(self._numbers) + 1
                self._waiting += [_text(f"[file {self._numbers[name]}]:"), *self._made(name)]
            return f"[file {self._numbers[name]}]"

        return _WRITTEN.sub(label, text)

    def _made(self, name: str) -> list[Json]:
        if name not in self._encoded:
            taken = _as_taken(name, self._files[name]())
            self._encoded[name] = [(kind, base64.b64encode(content).decode()) for kind, content in taken]
        return [self._make(name, kind, data) for kind, data in self._encoded[name]]


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _as_taken(name: str, content: bytes) -> Iterator[tuple[str, bytes]]:
    """No provider takes a TIFF, so each of its pages goes as a PNG."""
    if not name.endswith(".tiff"):
        yield media_type(name), content
        return
    from evaldocket.formats import pages

    for page in range(pages.page_count(content)):
        pages.page_image(content, page, _LONGEST_SIDE).save(written := io.BytesIO(), "PNG")
        yield "image/png", written.getvalue()
