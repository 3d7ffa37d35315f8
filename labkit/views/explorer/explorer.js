// The explorer's controls, for a notebook, a slide or a page of its own.
// standalone.py puts explorer.html before this script, as MARKUP.
// Python has drawn and escaped every picture; all else is set as text.

const BEAT = 1900; // milliseconds that Play stays on a pass
const ICONS = { Play: "M5 2.5v11l9-5.5z", Pause: "M3.5 3h3v10h-3zM9.5 3h3v10h-3z" };
const STEPS = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };
const JUMPS = { ...STEPS, Home: -Infinity, End: Infinity };
const WAITING = { time: "Measuring each node's share of the time…", netron: "Opening Netron…" };

// One of a group is in the tab order, and the arrow keys reach the rest.
function rove(members, current) {
  for (const member of members) member.tabIndex = member === (current ?? members[0]) ? 0 : -1;
}

function press(buttons, chosen) {
  for (const button of buttons) button.setAttribute("aria-pressed", button === chosen);
  rove(buttons, chosen);
}

function marksOf(box) {
  return box.dataset.marks?.split(" ").map(Number) ?? [];
}

class Explorer {
  // `kernel` has `time(frame)` and `netron(frame)`, which return promises. A page has none.
  constructor(parent, { frames, start, large }, kernel = null) {
    this.root = make("div", "lk-view lk-explorer tex2jax_ignore mathjax_ignore");
    Object.assign(this, { large, kernel, level: start, mode: frames?.levels[start].time ? "time" : null });
    this.root.innerHTML = MARKUP;
    this.root.classList.toggle("lk-large", large);
    this.timeline = new Timeline(this.part("track"), (index) => {
      this.pause();
      this.showPass(index);
    });
    this.buildTools();
    this.listen();
    parent.append(this.root);
    if (frames) this.load(frames);
  }

  // Show these frames in place of any others, at the level that was chosen last.
  load(frames) {
    Object.assign(this, { frames, layer: null });
    this.root.style.setProperty("--tallest", frames.tallest);
    this.part("name").textContent = this.part("name").title = frames.name;
    this.part("timeline").hidden = frames.passes.length < 2;
    this.timeline.load(frames);
    this.buildLevels();
    this.pause();
    this.showLevel(this.level);
  }

  // Tell whatever holds the explorer. Returns false if a listener has dealt with the event.
  announce(name, detail) {
    return this.root.dispatchEvent(new CustomEvent(`lk-${name}`, { detail, cancelable: true }));
  }

  part(name) {
    return this.root.querySelector(`.lk-${name}`);
  }

  all(selector) {
    return [...this.root.querySelectorAll(selector)];
  }

  buildLevels() {
    this.frames.levels.forEach((frame, index) => {
      const button = this.part("levels").children[index] ?? this.part("levels").appendChild(make("button", ""));
      button.replaceChildren(frame.name, " ", make("span", "", frame.fails ? "fails" : counted(frame.nodes)));
      button.classList.toggle("lk-fails", frame.fails);
      button.title = frame.level;
      button.onclick = () => (this.pause(), this.showLevel(index));
    });
  }

  buildTools() {
    for (const button of this.all("[data-mode]")) {
      const { mode } = button.dataset;
      button.hidden = !this.kernel && mode !== this.mode;
      button.onclick = () => this.setMode(this.mode === mode ? null : mode);
    }
    this.part("enlarge").hidden = !document.fullscreenEnabled;
    this.part("enlarge").onclick = () =>
      document.fullscreenElement === this.root ? document.exitFullscreen() : this.root.requestFullscreen();
    this.root.onfullscreenchange = () =>
      this.root.classList.toggle("lk-large", this.large || document.fullscreenElement === this.root);
  }

  listen() {
    this.part("play").onclick = () => (this.timer ? this.pause() : this.play());
    this.part("pictures").onclick = (event) => this.select(event.target.closest("[data-says]"));
    this.part("graphs").onchange = ({ target }) => {
      this.graph = target.value;
      this.refresh();
    };
    // A picture can be dragged. Whole graphs share one layout, so they scroll as one.
    const sides = [this.part("before"), this.part("after")];
    sides.forEach((side, index) => {
      side.onscroll = () => this.layer.pictures && sides[1 - index].scrollTo(side.scrollLeft, side.scrollTop);
      side.onmousemove = (event) => event.buttons === 1 && side.scrollBy(-event.movementX, -event.movementY);
    });
    this.root.onkeydown = (event) => {
      const plain = !(event.ctrlKey || event.metaKey || event.altKey || event.shiftKey);
      // Every key that is not ours goes on to the notebook or the slides.
      if (plain && this.key(event)) event.stopPropagation();
    };
  }

  // Returns whether the key is ours.
  key(event) {
    const { target, key } = event;
    const group = target.closest("[role=group]");
    const activates = key === "Enter" || key === " ";
    if (target.matches("select") && (activates || key in JUMPS)) return true;
    if (target.matches("button") && activates) return true;
    if (target === this.part("track") && key in JUMPS) this.timeline.step(JUMPS[key]);
    else if (target === this.part("track") && activates) this.part("play").click();
    else if (group && key in STEPS) {
      const members = [...group.querySelectorAll("[tabindex]")];
      const next = members[members.indexOf(target) + STEPS[key]];
      next?.focus();
      next?.dispatchEvent(new MouseEvent("click", { bubbles: true }));
    } else if (target.dataset.says && activates) this.select(target);
    else if (key === "Escape" && target.closest(".lk-example")) this.part("example .lk-close").click();
    else if (key === "Escape" && this.part("selected")) this.select(null);
    else return false;
    event.preventDefault();
    return true;
  }

  play() {
    const last = this.frames.passes.length - 1;
    const step = () => (this.timeline.current < last ? this.showPass(this.timeline.current + 1) : finish());
    const finish = () => (this.pause(), this.showLevel(this.frames.levels.length - 1));
    this.showPass(this.timeline.current === last ? 0 : this.timeline.current + 1);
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
    const frame = this.frames.levels[(this.level = index)];
    this.timeline.mark(1, frame.stop);
    press(this.all(".lk-levels button"), this.all(".lk-levels button")[index]);
    this.show(frame);
  }

  showPass(index) {
    if (this.mode === "time") this.mode = null; // only a level is timed
    this.timeline.mark(index, index);
    press(this.all(".lk-levels button"), undefined);
    this.show(this.frames.passes[index]);
  }

  setMode(mode) {
    const { levels } = this.frames;
    this.pause();
    this.mode = mode;
    if (mode !== "time" || levels.includes(this.frame)) return this.refresh();
    this.showLevel(Math.max(0, levels.findIndex((frame) => frame.level === this.frame.level)));
  }

  show(frame) {
    if (frame === this.frame) return;
    this.frame = frame;
    this.part("example").hidden = true;
    this.all(".lk-levels button").forEach((button, index) => {
      button.classList.toggle("lk-within", this.frames.levels[index].level === frame.level);
    });
    this.part("facts").replaceChildren(...frame.facts.map((fact) => this.fact(fact)));
    const options = frame.graphs.map(({ name, summary }) => new Option(`${name}: ${summary} nodes`, name));
    this.part("graphs").replaceChildren(...options);
    this.refresh();
  }

  // Show the current frame in the current mode, asking the kernel for whatever that lacks.
  async refresh() {
    const { frame, mode } = this;
    const turn = (this.turn = Symbol());
    const named = (name) => frame.graphs.find((graph) => graph.name === name);
    const graph = named(this.graph) ?? named(frame.busiest);
    for (const button of this.all("[data-mode]")) button.ariaPressed = button.dataset.mode === mode;
    this.part("graphs").value = graph.name;
    this.part("graphs").hidden = frame.graphs.length < 2 || mode === "time";
    this.part("problem").textContent = frame.problem ?? "";
    if (mode !== "netron") this.showNetron(null);
    this.showLayer((mode === "time" && frame.time) || graph);
    if (!mode || frame[mode]) return;
    this.part("says").textContent = WAITING[mode];
    try {
      // One request at a time, and none for a frame that was only passed on the way to another.
      await this.request?.catch(() => {});
      if (turn !== this.turn) return;
      const answer = await (this.request = this.kernel[mode](frame));
      if (mode === "time") frame.time = answer;
      if (turn === this.turn) mode === "time" ? this.showLayer(answer) : this.showNetron(answer);
    } catch (error) {
      if (turn !== this.turn) return;
      this.setMode(null);
      this.part("problem").textContent = error.message;
      this.part("aside").scrollTo(0, 0);
    }
  }

  showNetron(view) {
    this.part("in-netron").replaceChildren(view ?? "");
    this.part("main").classList.toggle("lk-shows-netron", Boolean(view));
  }

  // A layer is one graph's pictures with their marks, and a row for each kind of mark.
  showLayer(layer) {
    const sameLayout = layer.name === this.layer?.name;
    this.layer = layer;
    this.all(".lk-captions > div").forEach((caption, side) => {
      caption.firstChild.textContent = caption.title = this.frame.captions[side];
      caption.lastChild.textContent = layer.sizes[side];
    });
    this.part("remarks").textContent = [...layer.remarks, ...this.frames.warnings].join(" ");
    this.part("rows").replaceChildren(...layer.rows.map((row) => this.row(row)));
    this.draw(layer.pictures ?? layer.rows[0]?.pictures, sameLayout && layer.pictures);
    this.select(null);
  }

  fact({ name, value, detail, tone }) {
    const parts = [make("span", "", name), make("b", `lk-${tone}`, value)];
    return make("div", "", ...parts, ...(detail ? [make("div", "lk-why", detail)] : []));
  }

  row(row) {
    const times = row.times > 1 ? [", ", make("b", "", `${counted(row.times)} times`)] : [];
    const chip = make("i", `lk-chip lk-${row.kind}`, row.chip);
    const button = make("button", "", chip, " ", row.text, ...times, make("small", "", row.detail));
    button.onclick = () => {
      this.pause();
      if (row.pictures) this.draw(row.pictures);
      const boxes = this.boxesWith(row.marks);
      this.highlight(boxes, row.says, button);
      this.reveal(boxes);
    };
    return button;
  }

  boxesWith(marks) {
    return this.all(".lk-box").filter((box) => marksOf(box).some((mark) => marks.includes(mark)));
  }

  draw(pictures, moving = false) {
    const old = this.part("after").querySelector("svg");
    const sides = [this.part("before"), this.part("after")];
    this.root.classList.toggle("lk-examples", !this.layer.pictures);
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
    if (old && moving) animate(old, sides[1].firstChild);
    this.reveal(this.all(".lk-box[data-marks]"));
  }

  // Scroll each picture to the first of these boxes in it, and leave the page where it is.
  reveal(boxes) {
    requestAnimationFrame(() => {
      for (const side of [this.part("after"), this.part("before")]) {
        const box = boxes.find((found) => side.contains(found));
        if (!box) continue;
        const [inner, outer] = [box.getBoundingClientRect(), side.getBoundingClientRect()];
        const across = inner.left < outer.left || inner.right > outer.right;
        const down = inner.top < outer.top || inner.bottom > outer.bottom;
        side.scrollBy(
          across ? inner.left - outer.left - (outer.width - inner.width) / 2 : 0,
          down ? inner.top - outer.top - outer.height / 2 : 0,
        );
        if (this.layer.pictures) return; // the other side follows
      }
    });
  }

  select(box) {
    const rows = this.all(".lk-rows button");
    const pressed = rows.find((row) => row.ariaPressed === "true");
    const example = this.layer.pictures ? undefined : (pressed ?? rows[0]);
    const explanation = this.layer.explanation ?? this.frame.explanation;
    if (!box) return this.highlight([], `${explanation} ${this.layer.invitation}`.trim(), example);
    this.pause();
    const marks = marksOf(box);
    const twins = this.all(".lk-box").filter((other) => other.dataset.key === box.dataset.key);
    const row = this.layer.rows.findIndex((found) => found.marks.includes(marks[0]));
    this.highlight(marks.length ? this.boxesWith(marks) : twins, box.dataset.says, example ?? rows[row]);
    rove([...box.parentNode.querySelectorAll(".lk-box[data-says]")], box);
  }

  // A sentence in which each pass leads to its example. A pass's own frame always has that link.
  withLinks(sentence) {
    const known = (name) => Object.hasOwn(this.frames.examples, name);
    const link = (name, words) => {
      const button = make("button", "lk-link", words);
      return Object.assign(button, { title: `An example of ${name}`, onclick: () => this.showExample(name) });
    };
    const [words, own] = [sentence.split(/(\w+)/), this.frame.captions[1]];
    const last = known(own) && !words.includes(own) ? [" ", link(own, "See an example.")] : [];
    return [...words.map((word) => (known(word) ? link(word, word) : word)), ...last];
  }

  showExample(name) {
    this.pause();
    if (!this.announce("example", name)) return;
    const [sheet, opener] = [this.part("example"), document.activeElement];
    const { about, text } = this.frames.examples[name];
    const close = make("button", "lk-link lk-close", "Close");
    close.onclick = () => ((sheet.hidden = true), opener.focus());
    const paragraph = (sentence) => make("p", "", ...withCode(sentence));
    const invitation = paragraph(`To edit it, run \`labkit.playground("${name}")\` in a notebook.`);
    sheet.replaceChildren(close, make("b", "", name), paragraph(about), make("pre", "", text), invitation);
    sheet.hidden = false;
    sheet.focus();
  }

  highlight(boxes, says, row) {
    for (const box of this.all(".lk-box")) box.classList.toggle("lk-selected", boxes.includes(box));
    this.part("pictures").classList.toggle("lk-selecting", boxes.length > 0);
    this.part("says").replaceChildren(...this.withLinks(says));
    press(this.all(".lk-rows button"), row);
    this.announce("highlight", boxes);
  }
}
