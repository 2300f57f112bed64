"""Files to records and records to files."""

from reviewer.formats.csv_writer import write_csv, write_records_csv
from reviewer.formats.fields import record_from
from reviewer.formats.json_text import write_jsonl
from reviewer.formats.reading import FORMATS, read
from reviewer.formats.source import Entry, ReadOptions

__all__ = ["FORMATS", "Entry", "ReadOptions", "read", "record_from", "write_csv", "write_jsonl", "write_records_csv"]
