"""What a reviewer is shown of a case, whatever draws it."""
