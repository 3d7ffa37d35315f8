"""The lab's ONNX and PyTorch models, and ways to export, run and compare them."""
