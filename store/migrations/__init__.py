"""Alembic migrations. A revision's number is the store format that it produces."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection


def configuration(db: Connection) -> Config:
    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def upgrade(db: Connection) -> None:
    """Bring the store to the newest format, inside the caller's transaction."""
    command.upgrade(configuration(db), "head")
