"""Execute, train and check the short PyTorch programs of the bug levels."""
