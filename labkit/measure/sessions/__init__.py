"""What does a level make of the model? Opening and running sessions of ONNX Runtime.

`runtime` is the one place that opens a session. `snapshot` opens one and reads back the graph and
the log that it saved. `evaluation` does that in a worker and runs inputs there, which is how every
user's model is opened. `machine` asks the runtime which passes and layouts this machine has.
"""
