// Shift+Enter runs a cell and scrolls to the next, past what it has just shown. While presenting,
// it shows the next step instead. The cells stay where they are: those of other steps are made
// transparent, and the scrolling is held on the current slide.

const MARGIN = 8; // pixels kept free below a slide
const WORDS = 0.4; // the share of the width for words that stand beside a picture
const SHIFT_ENTER = { key: "Enter", keyCode: 13, shiftKey: true, bubbles: true, cancelable: true };

const indexOf = (cell) => Number(cell.dataset.windowedListIndex);
const isCode = (cell) => Boolean(cell?.matches(".jp-CodeCell"));
const startsSlide = (cell) => !isCode(cell) && Boolean(cell.querySelector("h1, h2"));

class Presenter {
  // `home` is the cell that made us. The first slide follows it.
  constructor(home) {
    this.home = home;
    this.notebook = home.closest(".jp-Notebook");
    this.scroller = home.closest(".jp-WindowedPanel-outer");
    this.run = new WeakSet();
    this.bar = make("div", "lk-view lk-steps");
    this.button("‹", "Back (PageUp)", () => this.back());
    this.button("›", "Next (Shift+Enter or PageDown)", () => this.next());
    this.button("✕", "Stop presenting", () => this.stop());
  }

  button(sign, title, onclick) {
    this.bar.append(Object.assign(make("button", "", sign), { title, ariaLabel: title, onclick }));
  }

  cell(index) {
    return this.notebook.querySelector(`.jp-Cell[data-windowed-list-index="${index}"]`);
  }

  // Cells up to `last` count as shown.
  start(last) {
    this.stop();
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
    this.notebook.classList.add("lk-presenting");
    this.notebook.append(this.bar);
    this.last = Math.max(last, indexOf(this.home));
    if (last > indexOf(this.home)) this.show(last);
    else this.next();
  }

  stop() {
    this.presenting?.abort();
    this.notebook.classList.remove("lk-presenting");
    this.bar.remove();
  }

  key(event) {
    const { key, target, shiftKey } = event;
    const ours = this.notebook.contains(target) || (target === document.body && this.notebook.offsetParent);
    const move = key === "PageUp" ? "back" : key === "PageDown" || (key === "Enter" && shiftKey) ? "next" : null;
    if (!move || !ours || event === this.pressed || target.closest(".cm-editor")) return;
    event.preventDefault();
    event.stopPropagation();
    if (document.fullscreenElement && this.notebook.contains(document.fullscreenElement)) document.exitFullscreen();
    // A new kernel lacks what the first cell defined. That cell's output says to run it again.
    if (this.home.querySelector(".jupyter-widgets-disconnected")) return this.stop(), this.home.focus();
    this[move]();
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
    await new Promise((done) => setTimeout(done, 200));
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
    for (let cell; (cell = this.slide().find((c) => isCode(c) && indexOf(c) <= this.last && !this.run.has(c))); ) {
      cell.focus({ preventScroll: true });
      if (document.activeElement !== cell) break; // it is not laid out yet
      this.run.add(cell);
      this.pressed = new KeyboardEvent("keydown", SHIFT_ENTER);
      cell.dispatchEvent(this.pressed);
      await new Promise((done) => setTimeout(done, 60));
    }
    this.running = false;
  }

  show(last) {
    this.last = last;
    if (!this.running) this.cell(last)?.focus({ preventScroll: true });
    this.update();
  }

  // Runs again whenever a cell arrives in the page or changes its size.
  update() {
    while (isCode(this.cell(this.last + 1))) this.last++;
    let first = this.last;
    while (first - 1 > indexOf(this.home) && this.cell(first) && !startsSlide(this.cell(first))) first--;
    this.first = this.cell(first) ? first : first + 1;
    for (const cell of this.notebook.querySelectorAll(".jp-Cell")) {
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

function render({ el }) {
  const again = make("button", "", "Present");
  const keys = "Shift+Enter or PageDown goes a step on, and PageUp goes back.";
  el.classList.add("lk-live");
  el.append(make("p", "lk-view lk-present", again, keys));
  let presenter;
  // The view is rendered before it is put into its cell.
  const arrival = new ResizeObserver(() => {
    const home = el.closest(".jp-WindowedPanel-outer .jp-Cell");
    if (!home) return;
    arrival.disconnect();
    presenter = new Presenter(home);
    again.onclick = () => presenter.start(0);
    // Run All leaves the last cell selected, and whoever chose it wants to read, not to present.
    const active = indexOf(presenter.notebook.querySelector(".jp-Cell.jp-mod-active") ?? home);
    if (presenter.cell(active + 1)) presenter.start(active - 1);
  });
  arrival.observe(el);
  return () => (arrival.disconnect(), presenter?.stop());
}

export default { render };
