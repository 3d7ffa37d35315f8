"""How long does a model take, and is one really faster than another?

- `timer` times any jobs against each other, with a confidence interval on each ratio.
- `bench` uses it to time models, on this CPU or in WebAssembly.
- `profiler` reads the runtime's own times for each node.
- `layout` counts the nodes in NCHWc, the memory layout that most affects a Conv's time.
"""
