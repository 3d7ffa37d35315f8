// One Netron frame for each pane. The model reaches it as a blob, which only this browser can read.

const NO_EXTENSION =
  "Netron needs labkit's Jupyter server extension, which is not running here; " +
  "start JupyterLab with `labkit lab`, or install labkit where the server runs and restart it.";

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function netronPage() {
  const config = document.getElementById("jupyter-config-data");
  return config && JSON.parse(config.textContent).labkitNetronUrl;
}

function render({ model, el }) {
  const page = netronPage();
  if (!page) {
    el.append(element("p", { className: "lk-live-failed" }, NO_EXTENSION));
    return;
  }
  const large = model.get("large");
  const panes = model.get("panes").map(({ title, note, content }) => {
    const blob = URL.createObjectURL(new Blob([content]));
    // Netron adds a query to the address, which the "#" makes harmless.
    const query = new URLSearchParams({ identifier: "model.onnx", url: `${blob}#` });
    const frame = element("iframe", { title: `Netron: ${title}`, height: model.get("height") });
    const caption = element("figcaption", {}, element("b", {}, title), element("span", {}, note));
    return { blob, frame, source: `${page}?${query}`, figure: element("figure", {}, caption, frame) };
  });
  const view = element("div", {}, ...panes.map((pane) => pane.figure));
  view.className = `lk-live lk-netron mathjax_ignore tex2jax_ignore ${large ? "lk-large" : ""}`;
  view.style.setProperty("--height", `${model.get("height")}px`);
  el.append(view);

  // Netron measures its text as it draws, so it must not start while it is out of sight.
  const sight = new IntersectionObserver((entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    sight.disconnect();
    for (const { frame, source } of panes) frame.src = source;
  });
  sight.observe(view);
  return () => {
    sight.disconnect();
    for (const { blob } of panes) URL.revokeObjectURL(blob);
  };
}

export default { render };
