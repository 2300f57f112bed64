"""What screens and commands show, as lines of text with roles. No Textual here, so both can use it."""
