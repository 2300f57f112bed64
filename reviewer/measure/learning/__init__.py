"""What is fitted to labels or searched for in them. Each module loads scikit-learn, so import it only when used."""
