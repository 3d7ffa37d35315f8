// Runs inside a frame, in place of Netron's start-up script. `frame.js` sets `window.labkit`.

import { Host } from "./browser.js";
import { View } from "./view.js";

const { moduleUrl, files, content } = window.labkit;
const DRAG_THRESHOLD = 5; // pixels that a pressed pointer must move before it drags the graph

class FrameHost extends Host {
  // The method that this overrides calls a geolocation service, shows dialogs and starts analytics.
  async view(view) {
    this._view = view;
  }

  async start() {
    const file = new File([content], "model.onnx");
    await this._open(file, [file]);
  }

  async require(id) {
    return import(moduleUrl(`${id.slice(2)}.js`));
  }

  worker(id) {
    return new Worker(moduleUrl(`${id.slice(2)}.js`), { type: "module" });
  }

  async asset(name) {
    return files[name];
  }

  openURL(url) {
    open(url, "_blank", "noreferrer");
  }
}

// Netron takes the focus once it has drawn, which would scroll the notebook and swallow typing.
const focusElement = HTMLElement.prototype.focus;
HTMLElement.prototype.focus = function (options) {
  if (document.hasFocus()) focusElement.call(this, options);
};

// Netron takes any movement of a pressed pointer for a drag, and then discards the click. A hand
// often moves a pixel or two as it clicks, so Netron is not told of a movement that small.
let press = null;
addEventListener("pointerdown", (event) => (press = event), true);
addEventListener("pointermove", (event) => {
  if (!press) return;
  const distance = Math.hypot(event.screenX - press.screenX, event.screenY - press.screenY);
  if (event.buttons && distance < DRAG_THRESHOLD) event.stopPropagation();
  else press = null;
}, true);

// A link, such as one in an operator's documentation, must not replace the view.
addEventListener("click", (event) => {
  const link = event.target.closest?.("a[href]");
  if (link?.href.startsWith("http")) Object.assign(link, { target: "_blank", rel: "noreferrer" });
  else if (link) event.preventDefault();
}, true);

// Key events do not leave an iframe. Forward those that run a cell or turn a page to the notebook.
addEventListener("keydown", (event) => {
  // A clicker's start button sends F5, which would reload the whole page.
  if (event.key === "F5" && frameElement.closest(".lk-presenting")) event.preventDefault();
  const runsCell = event.key === "Enter" && (event.shiftKey || event.ctrlKey || event.metaKey);
  if (!runsCell && !event.key.startsWith("Page")) return;
  event.preventDefault();
  event.stopPropagation();
  frameElement.parentElement.focus({ preventScroll: true });
  frameElement.parentElement.dispatchEvent(new parent.KeyboardEvent("keydown", event));
}, true);

// Netron opens at 100%, centred on the inputs. Zoom out to the whole graph if it stays legible.
function fitGraph() {
  const [view, graph] = ["target", "origin"].map((id) => document.getElementById(id));
  const bounds = () => graph.getBoundingClientRect();
  const scaleToFit = () => Math.min(
    (view.clientHeight - 16) / bounds().height,
    (view.clientWidth - 16) / bounds().width,
  );
  if (scaleToFit() < 0.6) {
    // Old files keep inputs that nothing reads, often hundreds, and Netron would centre on those.
    const nodes = [...graph.querySelectorAll(".graph-node")].map((n) => n.getBoundingClientRect());
    const first = nodes.reduce((a, b) => (b.top < a.top ? b : a), nodes[0] ?? bounds());
    view.scrollBy(first.left + (first.width - view.clientWidth) / 2, 0);
    return;
  }
  for (let step = 0; step < 5 && scaleToFit() < 1; step++) {
    document.getElementById("zoom-out-button").click();
  }
  const { left, top, width, height } = bounds();
  view.scrollBy(left + (width - view.clientWidth) / 2, top + (height - view.clientHeight) / 2);
}

const onDrawn = new MutationObserver(() => {
  if (!document.body.classList.contains("default")) return;
  onDrawn.disconnect();
  fitGraph();
});
onDrawn.observe(document.body, { attributeFilter: ["class"] });

await new View(new FrameHost()).start();
window.onerror = null;
