"""The layers that an output is checked in: parsing, schemas, rules, gold."""
