"""The Gymnasium adapter: loading, checking, vectorizing and rendering environments."""
