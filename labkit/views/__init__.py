"""Pictures of a measurement: static images, and widgets for a running notebook.

- `graph` draws graphs as SVG. `explorer`, `netron` and `presenter` are the widgets, and `live`
  displays a widget together with its static image.
- `atlas` is the page with an example of every pass.
- `plots` and `divergence` are the charts, which `figure` renders with matplotlib.
- `static_image` is what views return. `theme` has their colours, and
  `wording` their text in each language.
"""
