// The explorer's controls. Python has drawn and escaped every picture; all else is set as text.

const BEAT = 1900; // milliseconds that Play stays on a pass
const ICONS = { Play: "M5 2.5v11l9-5.5z", Pause: "M3.5 3h3v10h-3zM9.5 3h3v10h-3z" };
const STEPS = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

// A pass's name is one long word, which may break between the words that it is made of.
function breakable(name) {
  return name.split(/(?<=[a-z])(?=[A-Z])|(?<=_)/).flatMap((part) => [part, make("wbr", "")]);
}

function wrapped(sentence) {
  return sentence.split(/(?<= )/).flatMap((word) => (word.length > 22 ? breakable(word) : word));
}

// One of a group is in the tab order, and the arrow keys reach the rest.
function rove(members, current) {
  for (const member of members) member.tabIndex = member === (current ?? members[0]) ? 0 : -1;
}

function press(buttons, chosen) {
  for (const button of buttons) button.setAttribute("aria-pressed", button === chosen);
  rove(buttons, chosen);
}

class Explorer {
  constructor(root, model) {
    Object.assign(this, { root, model, frames: model.get("frames") });
    root.innerHTML = model.get("markup");
    this.part("name").textContent = this.part("name").title = this.frames.name;
    this.buildLevels();
    this.buildTimeline();
    this.listen();
    this.enlarge(model.get("large"));
    this.pause();
    this.showLevel(model.get("start"));
  }

  part(name) {
    return this.root.querySelector(`.lk-${name}`);
  }

  all(selector) {
    return [...this.root.querySelectorAll(selector)];
  }

  buildLevels() {
    this.frames.levels.forEach((frame, index) => {
      const count = make("span", "", frame.problem ? "fails" : frame.nodes.toLocaleString("en"));
      const button = make("button", frame.problem ? "lk-fails" : "", frame.name, " ", count);
      button.title = frame.level;
      button.onclick = () => (this.pause(), this.showLevel(index));
      this.part("levels").append(button);
    });
  }

  // A bar for each pass, as tall as the graph is large after it. Vendors' nodes are the orange part.
  buildTimeline() {
    const { passes } = this.frames;
    const most = Math.max(1, ...passes.map((frame) => frame.nodes));
    passes.forEach((frame, index) => {
      const bar = make("i", "");
      bar.style.setProperty("--share", frame.nodes / most);
      bar.style.setProperty("--vendor", `${(100 * frame.vendor) / (frame.nodes || 1)}%`);
      const column = make("div", "lk-column", make("b", "", frame.nodes.toLocaleString("en")), bar);
      const stop = make("div", "lk-stop", column, make("span", "", ...breakable(frame.captions[1])));
      const level = this.frames.levels.find((other) => other.level === frame.level);
      if (level && frame.level !== passes[index - 1].level) column.dataset.opens = level.name;
      this.part("stops").append(stop);
    });
    this.part("track").style.setProperty("--stops", passes.length);
    this.part("scrub").max = passes.length - 1;
    if (passes.length < 2) this.part("timeline").style.display = "none";
  }

  listen() {
    const scrub = this.part("scrub");
    // A click on the stop that a level ends at moves nothing, but should still show that pass.
    scrub.oninput = scrub.onclick = () => (this.pause(), this.showPass(scrub.valueAsNumber));
    this.part("play").onclick = () => (this.timer ? this.pause() : this.play());
    this.part("enlarge").onclick = () => this.enlarge(!this.large);
    this.part("to-netron").onclick = () => this.netron(!this.inNetron);
    this.part("pictures").onclick = (event) => this.select(event.target.closest("[data-says]"));
    this.root.onkeydown = (event) => this.key(event);
  }

  key(event) {
    const { target, key } = event;
    const group = target.closest("[role=group]");
    if (event.ctrlKey || event.metaKey || event.altKey || event.shiftKey) return;
    if (group && key in STEPS) {
      const members = [...group.querySelectorAll("[tabindex]")];
      const next = members[members.indexOf(target) + STEPS[key]];
      next?.focus();
      next?.dispatchEvent(new MouseEvent("click", { bubbles: true }));
    } else if (target.dataset.says && (key === "Enter" || key === " ")) this.select(target);
    else if (key === "Escape") this.select(null);
    else if (key === " " && target === this.part("scrub")) this.part("play").click();
    else return event.stopPropagation(); // or a slide show would turn its page too
    event.preventDefault();
    event.stopPropagation();
  }

  enlarge(large) {
    this.large = large;
    this.root.classList.toggle("lk-large", large);
    this.part("enlarge").setAttribute("aria-pressed", large);
  }

  // Netron keeps the graphs that it was opened on, so that moving a control costs nothing.
  netron(open) {
    const { stages, captions } = this.frame;
    const panes = new Map(stages.map((stage, side) => [stage, captions[side]]));
    this.inNetron = open;
    this.part("to-netron").setAttribute("aria-pressed", open);
    this.model.send({ netron: open ? [...panes] : [], large: this.large });
    if (!open) return;
    // It arrives below us, often out of sight, where the button would seem to have done nothing.
    const box = this.root.closest(".widget-vbox");
    new MutationObserver((_, observer) => {
      const viewer = box.querySelector(".lk-netron:not([data-seen])");
      if (!viewer) return;
      observer.disconnect();
      viewer.dataset.seen = "";
      viewer.scrollIntoView({ block: "nearest" });
    }).observe(box, { childList: true, subtree: true });
  }

  play() {
    const last = this.frames.passes.length - 1;
    const step = () => (this.stop < last ? this.showPass(this.stop + 1) : finish());
    const finish = () => (this.pause(), this.showLevel(this.frames.levels.length - 1));
    this.showPass(this.stop === last ? 0 : this.stop + 1);
    this.timer = setInterval(step, BEAT);
    this.label("Pause");
  }

  pause() {
    this.timer = clearInterval(this.timer);
    this.label("Play");
  }

  label(action) {
    this.part("play").title = this.part("play").ariaLabel = `${action} the passes`;
    this.part("play").querySelector("path").setAttribute("d", ICONS[action]);
  }

  showLevel(index) {
    const frame = this.frames.levels[index];
    this.show(frame, 1, frame.stop);
    press(this.all(".lk-levels button"), this.all(".lk-levels button")[index]);
  }

  showPass(index) {
    this.show(this.frames.passes[index], index, index);
    press(this.all(".lk-levels button"), undefined);
  }

  // The frame covers the passes from `first` to `stop`.
  show(frame, first, stop) {
    if (frame === this.frame) return;
    Object.assign(this, { frame, stop });
    this.inNetron = false;
    this.part("to-netron").setAttribute("aria-pressed", false);
    this.part("scrub").value = stop;
    this.part("scrub").ariaValueText = this.frames.passes[stop].captions[1];
    this.all(".lk-stop").forEach((element, index) => {
      element.classList.toggle("lk-covered", first <= index && index <= stop);
      element.classList.toggle("lk-current", index === stop);
    });
    this.all(".lk-levels button").forEach((button, index) => {
      button.classList.toggle("lk-within", this.frames.levels[index].level === frame.level);
    });
    this.all(".lk-captions > div").forEach((caption, side) => {
      caption.firstChild.textContent = caption.title = frame.captions[side];
      caption.lastChild.textContent = frame.sizes[side];
    });
    this.part("problem").textContent = frame.problem ?? "";
    this.part("remarks").textContent = [...frame.remarks, ...this.frames.warnings].join(" ");
    this.part("facts").replaceChildren(...frame.facts.map((fact) => this.fact(fact)));
    this.part("rows").replaceChildren(...frame.rows.map((row) => this.row(row)));
    this.draw(frame.pictures ?? frame.rows[0]?.pictures);
    this.select(null);
  }

  fact({ name, value, detail, tone }) {
    const parts = [make("span", "", name), make("b", `lk-${tone}`, value)];
    return make("div", "", ...parts, ...(detail ? [make("div", "lk-why", detail)] : []));
  }

  row(row) {
    const times = row.times > 1 ? [", ", make("b", "", `${row.times.toLocaleString("en")} times`)] : [];
    const passes = make("small", "", ...wrapped(row.passes));
    const said = make("span", "", ...wrapped(row.text), ...times, passes);
    const button = make("button", "", make("i", `lk-chip lk-${row.kind}`, row.kind), said);
    button.onclick = () => {
      this.pause();
      if (row.pictures) this.draw(row.pictures);
      const concerned = (box) => (row.changes ?? [0]).includes(Number(box.dataset.change));
      const boxes = this.all(".lk-box[data-change]").filter(concerned);
      this.highlight(boxes, boxes[0].dataset.says, button);
      this.reveal(boxes[0]);
    };
    return button;
  }

  draw(pictures) {
    const old = this.part("after").querySelector("svg");
    const sides = [this.part("before"), this.part("after")];
    this.root.classList.toggle("lk-examples", !this.frame.pictures);
    this.root.classList.toggle("lk-empty", !pictures);
    sides.forEach((side, index) => {
      side.innerHTML = pictures?.[index] ?? "";
      for (const size of ["width", "height"]) {
        side.style.setProperty(`--${size}`, side.firstChild?.getAttribute(size));
      }
      side.firstChild?.setAttribute("role", "none"); // as an image it would hide its buttons
      const boxes = [...side.querySelectorAll("[data-says]")];
      for (const box of boxes) box.setAttribute("role", "button");
      rove(boxes);
    });
    if (old && this.frame.pictures) {
      animate(old, sides[1].firstChild);
      this.reveal(this.root.querySelector(".lk-box[data-change]"));
    }
  }

  // Scroll the pictures to a box, and leave the page where it is.
  reveal(box) {
    if (!box) return;
    requestAnimationFrame(() => {
      const view = this.part("pictures");
      const [inner, outer] = [box.getBoundingClientRect(), view.getBoundingClientRect()];
      if (!box.isConnected || (inner.top >= outer.top && inner.bottom <= outer.bottom)) return;
      view.scrollBy({ top: inner.top - outer.top - outer.height / 4, behavior: "smooth" });
    });
  }

  select(box) {
    const rows = this.all(".lk-rows button");
    const pressed = rows.find((row) => row.ariaPressed === "true");
    const example = this.frame.pictures ? undefined : (pressed ?? rows[0]);
    if (!box) return this.highlight([], this.frame.explanation, example);
    this.pause();
    const { change, key, says } = box.dataset;
    const related = (other) => (change ? other.dataset.change === change : other.dataset.key === key);
    const row = this.frame.rows.findIndex((row) => row.changes?.includes(Number(change)));
    this.highlight(this.all(".lk-box").filter(related), says, example ?? rows[row]);
    rove([...box.parentNode.querySelectorAll(".lk-box[data-says]")], box);
  }

  highlight(boxes, says, row) {
    for (const box of this.all(".lk-box")) box.classList.toggle("lk-selected", boxes.includes(box));
    this.part("pictures").classList.toggle("lk-selecting", boxes.length > 0);
    this.part("says").textContent = says;
    press(this.all(".lk-rows button"), row);
  }
}

function render({ model, el }) {
  const root = make("div", "lk-explorer tex2jax_ignore mathjax_ignore");
  root.dataset.lmSuppressShortcuts = "true"; // JupyterLab would take the arrow keys and Enter
  const explorer = new Explorer(root, model);
  root.classList.add("lk-live");
  el.append(root);
  return () => explorer.pause();
}

export default { render };
