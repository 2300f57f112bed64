"""The task that the recipes share: read an order out of a message."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class Order(BaseModel):
    model_config = ConfigDict(extra="forbid")

    item: Literal["lamp", "chair", "kettle"]
    quantity: int = Field(ge=1, le=99)


PHRASINGS = {
    "words": 'Reply with a JSON object with the keys "item" (lamp, chair or kettle) and "quantity".',
    "example": 'Reply with JSON alone, such as {"item": "chair", "quantity": 7}.',
}


def chat(message, phrasing):
    return [{"role": "user", "content": f"A customer wrote: {message}\nWhat did they order? {PHRASINGS[phrasing]}"}]
