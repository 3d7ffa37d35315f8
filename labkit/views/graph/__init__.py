"""A graph as SVG: `scene` says what is shown, `layout` places it and `drawing` draws it."""
