"""The worker's side of the protocol. It runs under the user's Python, so it imports nothing of ours.

Each message is one line of JSON. A worker sends one object when it has started, and then one for each request.
An object with an "error" reports a failure. The other side is `Worker`, in warm.py.
"""

import json
import os
from collections.abc import Callable, Iterator
from typing import Any


def serve(answers: Callable[[Iterator[Any]], Iterator[dict[str, Any]]]) -> None:
    """Send all that a generator yields. It is given the requests, which end when the parent closes the pipe."""
    # Keep the pipes for ourselves: whatever the user's code prints or reads must not touch them.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    for answer in answers(map(json.loads, requests)):
        replies.write(json.dumps(answer, ensure_ascii=False).encode(errors="surrogatepass") + b"\n")
        replies.flush()
