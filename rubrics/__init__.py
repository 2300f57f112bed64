"""What "right" means: the record, the rubric file and the layered checks."""
