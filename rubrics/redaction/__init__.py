"""Replacing personal data with placeholders, before anything is written."""
