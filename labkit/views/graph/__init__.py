"""Draws a graph as SVG.

`scene` says which boxes and arrows are shown, `layout` positions them (or `shared_layout`, for a
series of scenes), and `drawing` renders them. `svg` combines drawings and text into an image.
`picture` is `labkit.draw`, and `placement` uses it for `labkit place --picture`.
"""
