"""The optional second stage: an ONNX embedding model that confirms what the tree believes."""
