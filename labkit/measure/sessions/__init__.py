"""What does a level make of the model? Opening and running sessions of ONNX Runtime."""
