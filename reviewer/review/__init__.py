"""What a reviewer does and is shown, whichever front draws it."""
