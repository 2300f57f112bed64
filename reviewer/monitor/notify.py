"""Posting a stream's open alerts to a webhook. The address is a secret, and no message quotes it."""

import json
import os
import threading
import urllib.request
from collections import deque
from html import escape
from http.client import HTTPException
from urllib.parse import urlsplit

from evaldocket.monitor.alerts import Alert, in_order
from evaldocket.rubrics.errors import DocketError
from evaldocket.store import alerts
from evaldocket.store.database import Store, StoreError

_TIMEOUT, _FIRST_WAIT, _LONGEST_WAIT = 10, 1.0, 300  # Seconds.
_LAST_TRIES = 3


def address_in(variable: str) -> str:
    if not variable.isidentifier():
        raise DocketError("--notify takes the name of an environment variable that holds the webhook's address.")
    if not (address := os.environ.get(variable, "").strip()):
        raise DocketError(f"The environment variable {variable} is not set. Set it to the webhook's address.")
    try:
        parts = urlsplit(address)
        fits = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and parts.username is None
    except ValueError:
        fits = False
    if not (fits and address.isascii() and address.isprintable() and " " not in address):
        raise DocketError(f"{variable} holds no webhook's address. Write it as https://HOST/PATH, with no user name.")
    return address


def message_of(alert: Alert) -> dict[str, str]:
    """Slack reads &, < and > as markup."""
    said = f"evaldocket alert {alert.id} in {alert.run}: {alert.public_text} `evaldocket alerts` leads to its cases."
    return {"text": escape(said, quote=False)}


class Notifier:
    """Works in a thread of its own, and notes in the store what it has posted."""

    def __init__(self, store: Store, stream: str, address: str) -> None:
        self._store, self._stream, self._address = store, stream, address
        self.troubles = deque[str](maxlen=20)  # For the watch to say.
        self._delivered: set[str] = set()  # But not yet noted, since the store was busy.
        self._woken, self._ending = threading.Event(), threading.Event()
        self._opener = urllib.request.OpenerDirector()  # It follows no redirect, which would drop the message.
        for handler in (urllib.request.ProxyHandler, urllib.request.HTTPHandler, urllib.request.HTTPSHandler):
            self._opener.add_handler(handler())
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._woken.set()

    def close(self) -> None:
        """What a few more tries do not deliver waits for the next watch."""
        self._ending.set()
        self._woken.set()
        self._thread.join()

    def _work(self) -> None:
        wait = _FIRST_WAIT
        while not self._ending.is_set():
            self._woken.clear()
            if self._post_all():
                wait = _FIRST_WAIT
                if not self._ending.is_set():
                    self._woken.wait()
            else:
                self._ending.wait(wait)
                wait = min(2 * wait, _LONGEST_WAIT)
        for attempt in range(_LAST_TRIES):
            threading.Event().wait(attempt * _FIRST_WAIT)
            if self._post_all():
                return

    def _post_all(self) -> bool:
        try:
            with self._store.read() as db:
                waiting = in_order(each for each in alerts.listed(db, self._stream) if not (each.posted or each.acts))
            for alert in waiting:
                if alert.id not in self._delivered and (trouble := self._post(alert)):
                    self.troubles.append(f"An alert was not posted, and will be tried again: {trouble}.")
                    return False
                self._delivered.add(alert.id)
                with self._store.write() as db:
                    alerts.mark_posted(db, alert.id)
                self._delivered.remove(alert.id)
        except StoreError as error:
            self.troubles.append(str(error))
            return False
        return True

    def _post(self, alert: Alert) -> str:
        """What went wrong, if anything."""
        body, headers = json.dumps(message_of(alert)).encode(), {"Content-Type": "application/json"}
        try:
            with self._opener.open(urllib.request.Request(self._address, body, headers), timeout=_TIMEOUT) as reply:
                return "" if 200 <= reply.status < 300 else f"the webhook answered {reply.status}"
        except (OSError, HTTPException, ValueError) as error:
            return f"the webhook could not be reached ({type(getattr(error, 'reason', error)).__name__})"
