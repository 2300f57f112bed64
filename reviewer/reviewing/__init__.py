"""What a person does at the screen: answering, ruling, correcting, browsing, deciding on shrinks."""
