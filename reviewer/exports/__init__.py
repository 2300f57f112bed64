"""What the store holds, as files for people and for other tools."""
