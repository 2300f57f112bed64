"""A stored record's attachments, each read only when it is needed."""

from functools import partial

from evaldocket.rubrics.case_files import Files
from evaldocket.rubrics.errors import DocketError
from evaldocket.rubrics.record import Record
from evaldocket.store import attachments
from evaldocket.store.database import Store


def read(store: Store, name: str) -> bytes:
    with store.read() as db:
        if (found := attachments.content(db, name)) is None:
            raise DocketError(f'The store has no attachment "{name}". Give the name that stands under "$file".')
    return found


def of(store: Store, record: Record) -> Files:
    return {name: partial(read, store, name) for name in record.attachments}
