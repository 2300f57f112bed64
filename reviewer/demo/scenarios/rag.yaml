# A help desk answers questions about price plans from passages that it retrieves.
name: rag

criteria:
  - id: grounded
    question: Do the passages back the answer?
    shows: [input, output, contexts]
    guidance: Fail a figure that no passage gives, or that a passage gives for another plan.
