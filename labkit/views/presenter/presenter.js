// Shift+Enter runs a cell and scrolls to the next, past what it has just shown. While presenting,
// it shows the next step instead. The cells stay where they are: those of other steps are made
// transparent, and the scrolling is held on the current slide. No key or double-click edits a cell.

const MARGIN = 8; // pixels kept free below a slide
const WORDS = 0.4; // the share of the width for words that stand beside a picture
// Shift+Enter would also run a cell, but on the last one it adds another.
const CTRL_ENTER = { key: "Enter", keyCode: 13, ctrlKey: true, bubbles: true, cancelable: true };
// Where a key belongs to something other than the slides, although they are in sight.
const ELSEWHERE = "input, textarea, [contenteditable], .jp-Dialog, .lm-Menu, .jp-MainAreaWidget";

const indexOf = (cell) => Number(cell.dataset.windowedListIndex);
const isCode = (cell) => Boolean(cell?.matches(".jp-CodeCell"));
const isRunning = (cell) => Boolean(cell.querySelector(".jp-InputPrompt")?.textContent.includes("*"));
const isUnrendered = (cell) => cell.matches(".jp-MarkdownCell:not(.jp-mod-rendered)");
const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));
const startsSlide = (cell) => !isCode(cell) && Boolean(cell.querySelector("h1, h2"));

// A notebook has one presenter. It outlives the widget, so that a restart does not lose the place.
class Presenter {
  constructor(notebook) {
    this.notebook = notebook;
    this.scroller = notebook.querySelector(".jp-WindowedPanel-outer");
    this.bar = make("div", "lk-view lk-steps");
    this.button("‹", "Back (PageUp)", () => this.move("back"));
    this.button("›", "Next (Shift+Enter or PageDown)", () => this.move("next"));
    this.button("✕", "Stop presenting", () => this.stop());
  }

  button(sign, title, onclick) {
    this.bar.append(Object.assign(make("button", "", sign), { title, ariaLabel: title, onclick }));
  }

  cell(index) {
    return this.notebook.querySelector(`.jp-Cell[data-windowed-list-index="${index}"]`);
  }

  cells() {
    return [...this.notebook.querySelectorAll(".jp-Cell")];
  }

  // `home` is the cell that called `present`, and the first slide follows it. `connected` says
  // whether the kernel that ran it is still there.
  attach(home, connected) {
    Object.assign(this, { home, connected });
    if (this.presenting) return;
    const active = indexOf(this.notebook.querySelector(".jp-Cell.jp-mod-active") ?? home);
    this.run = new WeakSet(this.cells().filter((cell) => indexOf(cell) <= indexOf(home) || isRunning(cell)));
    // Run All leaves the last cell selected, and whoever chose it wants to read, not to present.
    if (this.cell(active + 1)) this.start(active - 1);
  }

  // A new kernel lacks what the cells defined, so all of them up to this step must run again.
  // That waits for a key or a button, since a cell that kills the kernel would otherwise loop.
  recover() {
    if (this.connected()) return false;
    this.run = new WeakSet();
    // This holds while the new widget is on its way, unless another restart cancels its cell.
    this.connected = () => this.running || isRunning(this.home) || Boolean(this.home.querySelector(".lk-still"));
    return true;
  }

  // Cells up to `last` count as shown.
  start(last) {
    this.stop();
    this.recover();
    this.presenting = new AbortController();
    const { signal } = this.presenting;
    const hold = () => this.hold();
    const observer = new ResizeObserver(() => requestAnimationFrame(() => signal.aborted || this.update()));
    observer.observe(this.scroller);
    observer.observe(this.notebook.querySelector(".jp-WindowedPanel-viewport"));
    signal.onabort = () => observer.disconnect();
    this.scroller.addEventListener("scroll", hold, { signal });
    this.scroller.addEventListener("load", () => this.update(), { signal, capture: true });
    addEventListener("keydown", (event) => this.key(event), { signal, capture: true });
    // A key goes to the output that has the focus, but not on to JupyterLab's shortcuts.
    this.notebook.addEventListener("keydown", (event) => this.allows(event) || event.stopPropagation(), { signal });
    addEventListener("dblclick", (event) => this.notebook.contains(event.target) && event.stopPropagation(), { signal, capture: true });
    this.notebook.classList.add("lk-presenting");
    this.notebook.append(this.bar);
    this.last = Math.max(last, indexOf(this.home));
    if (last > indexOf(this.home)) this.show(last);
    else this.next();
  }

  stop() {
    this.presenting?.abort();
    this.presenting = null;
    this.notebook.classList.remove("lk-presenting");
    this.bar.remove();
  }

  // The shortcuts that still work: our own press, and those that save and fold the side bar.
  allows(event) {
    const { key, ctrlKey, metaKey, shiftKey, altKey } = event;
    return event === this.pressed || ((ctrlKey || metaKey) && !shiftKey && !altKey && ["s", "b"].includes(key));
  }

  key(event) {
    const { key, target, shiftKey } = event;
    const inside = this.notebook.contains(target);
    const owner = target.closest(ELSEWHERE);
    const ours = inside || (this.notebook.offsetParent && (!owner || owner.contains(this.notebook)));
    if (!ours || this.allows(event)) return;
    if (this.recover()) this.update();
    const move = key === "PageUp" ? "back" : key === "PageDown" || (key === "Enter" && shiftKey) ? "next" : null;
    // A clicker's start button sends F5, which would reload the page.
    if (!move && key !== "F5" && !target.closest(".jp-InputArea-editor")) return;
    event.preventDefault();
    event.stopPropagation();
    if (move) this.move(move);
  }

  async move(direction) {
    if (this.notebook.contains(document.fullscreenElement)) await document.exitFullscreen();
    this.recover();
    await this[direction]();
    if (this.presenting) this.update();
  }

  async next() {
    const wanted = this.last + 1;
    if (await this.reach(wanted, 1)) this.show(wanted);
    else this.hold();
  }

  // Some JupyterLabs keep only the cells near the screen in the page. Scroll to bring one in.
  async reach(index, direction) {
    const there = () => this.cell(index)?.offsetParent;
    const windowed = this.notebook.querySelector(".jp-WindowedPanel-inner")?.style.height;
    if (there() || this.reaching || !windowed) return there();
    this.reaching = true;
    this.scroller.scrollTop += direction * this.scroller.clientHeight;
    await pause(200);
    this.reaching = false;
    return there();
  }

  async back() {
    let last = this.last;
    while (isCode(this.cell(last))) last--;
    if (last - 1 > indexOf(this.home) && (await this.reach(last - 1, -1))) this.show(last - 1);
    else this.hold();
  }

  // A script has no other way to JupyterLab's "run this cell" than its key. JupyterLab acts on it
  // a moment later, on whichever cell is then selected, so we wait before selecting another.
  async runShown() {
    if (this.running) return;
    this.running = true;
    for (let cell; this.presenting && (cell = this.cells().find((c) => this.isDue(c))); ) {
      cell.focus({ preventScroll: true });
      if (document.activeElement !== cell) break; // it is not laid out yet
      this.run.add(cell);
      this.pressed = new KeyboardEvent("keydown", CTRL_ENTER);
      cell.dispatchEvent(this.pressed);
      await pause(60);
    }
    this.running = false;
  }

  isDue(cell) {
    return indexOf(cell) <= this.last && !this.run.has(cell) && (isCode(cell) || isUnrendered(cell));
  }

  show(last) {
    this.last = last;
    if (!this.running) this.cell(last)?.focus({ preventScroll: true });
    this.update();
  }

  // Runs again whenever a cell arrives in the page or changes its size.
  update() {
    // The cell failed. Give the notebook back, so that the cause can be seen.
    if (this.home.querySelector('[data-mime-type$="error"], [data-mime-type$="stderr"] .ansi-red-fg')) {
      return this.stop(), this.home.scrollIntoView();
    }
    while (isCode(this.cell(this.last + 1))) this.last++;
    let first = this.last;
    while (first - 1 > indexOf(this.home) && this.cell(first) && !startsSlide(this.cell(first))) first--;
    this.first = this.cell(first) ? first : first + 1;
    for (const cell of this.cells()) {
      cell.classList.toggle("lk-shown", first <= indexOf(cell) && indexOf(cell) <= this.last);
    }
    this.fit();
    this.hold();
    this.runShown();
  }

  // The whole slide, with the steps still to come, so that nothing moves when they appear.
  slide() {
    const cells = [];
    for (let index = this.first; this.cell(index); index++) {
      if (index > this.first && startsSlide(this.cell(index))) break;
      cells.push(this.cell(index));
    }
    return cells;
  }

  // A slide's output gets the room that its words leave: below them, or beside if that is more.
  fit() {
    const cells = this.slide();
    const [output, words] = [cells.find(isCode), cells.filter((cell) => !isCode(cell))];
    const height = (some) => some.reduce((sum, cell) => sum + cell.offsetHeight, 0);
    const arrange = (beside) => cells.forEach((cell) => cell.classList.toggle("lk-beside", beside));
    if (!output) return;
    arrange(false);
    const [whole, width] = [this.scroller.clientHeight - MARGIN, output.offsetWidth];
    const below = Math.max(300, whole - height(words));
    const picture = output.querySelector(".lk-shown .jp-RenderedHTML > img");
    const shape = picture ? picture.naturalWidth / picture.naturalHeight : Infinity;
    const beside = Math.min(whole, ((1 - WORDS) * width) / shape) > Math.min(below, width / shape);
    arrange(beside);
    output.style.setProperty("--room", `${beside ? whole : below}px`);
    const table = output.querySelector(".jp-RenderedHTML:has(table)");
    for (let zoom = 1; table && zoom > 0.5; zoom -= 0.05) {
      table.style.zoom = zoom;
      if (output.offsetHeight <= below) break;
    }
    output.style.setProperty("--above", `${height(cells.slice(0, cells.indexOf(output)))}px`);
  }

  // Only a slide that is taller than the notebook can be scrolled, and only as far as its end.
  hold() {
    const shown = this.slide().filter((cell) => indexOf(cell) <= this.last);
    if (!shown.length || this.reaching) return;
    const view = this.scroller.getBoundingClientRect();
    const top = shown[0].getBoundingClientRect().top - view.top;
    const bottom = Math.max(...shown.map((cell) => cell.getBoundingClientRect().bottom)) - view.bottom;
    const by = top > 0 ? top : Math.min(0, Math.max(top, bottom));
    if (Math.abs(by) >= 1) this.scroller.scrollTop += by;
  }
}

function render({ model, el }) {
  const again = make("button", "", "Present");
  const keys = "Shift+Enter or PageDown goes a step on, and PageUp goes back.";
  el.classList.add("lk-live");
  el.append(make("p", "lk-view lk-present", again, keys));
  // JupyterLab forgets a kernel's comms when that kernel restarts, dies or is replaced.
  const [manager, comm] = [model.widget_manager, model.get("comm_id")];
  const connected = () => Boolean(manager.kernel?.hasComm(comm));
  // The view is rendered before it is put into its cell.
  const arrival = new ResizeObserver(() => {
    const home = el.closest(".jp-WindowedPanel-outer .jp-Cell");
    if (!home) return;
    arrival.disconnect();
    const notebook = home.closest(".jp-Notebook");
    const presenter = (notebook.lkPresenter ??= new Presenter(notebook));
    again.onclick = () => presenter.start(0);
    presenter.attach(home, connected);
  });
  arrival.observe(el);
  return () => arrival.disconnect();
}

export default { render };
