const FAILED = "Netron could not start in this browser, so this is labkit's own picture.";

function render({ model, el }) {
  const netron = netronView({ program: model.get("program"), panes: model.get("panes") });
  const root = make("div", "lk-live lk-view lk-viewer mathjax_ignore tex2jax_ignore", netron);
  root.classList.toggle("lk-large", model.get("large"));
  root.style.setProperty("--height", `${model.get("height")}px`);
  root.addEventListener("lk-failed", () => root.replaceWith(make("p", "lk-live-failed", FAILED)));
  el.append(root);
}

export default { render };
