// Runs in Netron's page, before Netron, to fit it for use inside a notebook.

// Without this cookie Netron asks a geolocation service whether to show its consent dialog.
// There is nothing to consent to, as its analytics are off.
document.cookie = `consent=0; path=${new URL(".", location).pathname}; SameSite=Strict`;

// Netron takes the focus once it has drawn, which would scroll the notebook and swallow typing.
const focusElement = HTMLElement.prototype.focus;
HTMLElement.prototype.focus = function (options) {
  if (document.hasFocus()) focusElement.call(this, options);
};

// A link, such as one in an operator's documentation, must not replace the view.
addEventListener("click", (event) => {
  const link = event.target.closest?.("a[href^='http']");
  if (link) Object.assign(link, { target: "_blank", rel: "noreferrer" });
}, true);

// Netron opens at full size on the first input. Show all of a graph if it stays legible.
function fitGraph() {
  const [view, graph] = ["target", "origin"].map((id) => document.getElementById(id));
  const size = () => graph.getBoundingClientRect();
  const spare = () => Math.min(
    (view.clientHeight - 16) / size().height,
    (view.clientWidth - 16) / size().width,
  );
  if (spare() < 0.6) {
    // Old files keep inputs that nothing reads, often hundreds, and Netron would centre on those.
    const nodes = [...graph.querySelectorAll(".graph-node")].map((n) => n.getBoundingClientRect());
    const first = nodes.reduce((a, b) => (b.top < a.top ? b : a), nodes[0] ?? size());
    view.scrollBy(first.left + (first.width - view.clientWidth) / 2, 0);
    return;
  }
  for (let step = 0; step < 5 && spare() < 1; step++) {
    document.getElementById("zoom-out-button").click();
  }
  const { left, top, width, height } = size();
  view.scrollBy(left + (width - view.clientWidth) / 2, top + (height - view.clientHeight) / 2);
}

addEventListener("DOMContentLoaded", () => {
  const drawn = new MutationObserver(() => {
    if (!document.body.classList.contains("default")) return;
    drawn.disconnect();
    fitGraph();
  });
  drawn.observe(document.body, { attributeFilter: ["class"] });
});
