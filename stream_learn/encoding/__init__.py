"""From rows to slots: derived features, vocabulary, hashing and scaling."""
