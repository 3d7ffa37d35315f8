"""Asks other runtimes and accelerators about a model.

- `labkit place` starts in `targets`, and its result is in `placement`. For ONNX, a `request` goes
  to `mobile` (NNAPI and Core ML) or `providers` (an execution provider, such as `webgpu`). A
  .tflite file goes to `litert`, which runs `litert_worker` in a worker and reads `vela`'s log.
- `labkit ops` is `operators`.
- `--verify` is `verify`, which runs a file on the `runtimes`. `web` drives onnxruntime-web.
- `typos` catches the names of passes, keys and operators that the runtime does not have.
"""
