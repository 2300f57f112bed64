"""Making a better version of a grader from its mistakes."""
