// The playground: an explorer with a text box, a menu and a switch for each pass put into it.
// widget.py puts desk.html and sheets.html before this script. All that was typed is set as text.

const PAUSE = 350; // milliseconds without typing, after which the text is measured
const FATES = ["fused", "replaced", "folded", "removed"];
const WELCOME = "Edit the text, and the pictures follow.";
const EDITED = "Your edits are kept until you reset.";
const OFFLINE = "The kernel has stopped. Run this cell again, and your text will be here.";

class Playground {
  // `ask(request)` gives a promise of the kernel's reply. `current` is the last edit that it had.
  constructor(parent, { items, first, large, store }, current, ask) {
    Object.assign(this, { ask, ticks: first.ticks, nodes: new Map(), unsent: new Unsent(store) });
    this.items = new Map(items.map((item) => [item.name, { ...item }]));
    this.explorer = new Explorer(parent, { large });
    this.root = this.explorer.root;
    this.root.classList.add("lk-playground", "lk-blank");
    const desk = make("div", "lk-desk");
    desk.innerHTML = DESK;
    this.part("body").prepend(desk);
    this.part("timeline").insertAdjacentHTML("afterend", SHEETS);
    this.editor = new Editor(this.part("editor"), {
      edit: () => this.edited(),
      move: () => this.followCursor(),
      submit: () => this.measure(),
      escape: () => this.showSheet(null),
    });
    this.switches = new Switches(this.part("switches"), () => this.measure());
    this.buildMenu();
    this.listen();

    const unsent = this.unsent.all();
    this.items.get(current.item).draft = current.text;
    for (const [name, text] of Object.entries(unsent)) {
      if (!this.items.has(name)) continue;
      this.items.get(name).draft = text;
      this.keep(name, text);
    }
    this.open(current.item, current.disabled);
    const same = first.item === current.item && first.text === this.editor.text && !current.disabled.length;
    same && !first.gave_up ? this.show(first, first.text) : this.measure();
    this.catchUp().catch(() => {});
  }

  part(name) {
    return this.explorer.part(name);
  }

  // After a reload, the kernel has newer drafts and ticks than the state that it first sent.
  async catchUp() {
    const { drafts, ticks } = await this.ask({ drafts: true });
    for (const item of this.items.values()) if (!item.opened) item.draft = drafts[item.name];
    this.ticks = ticks;
    this.showTicks();
  }

  buildMenu() {
    const groups = { own: this.part("menu"), puzzle: make("optgroup", ""), example: make("optgroup", "") };
    for (const item of this.items.values()) groups[item.kind].append((item.option = new Option(item.title, item.name)));
    groups.example.label = "An example of each pass";
    groups.own.append(groups.puzzle, groups.example);
    this.showTicks();
  }

  get puzzles() {
    return [...this.items.values()].filter((item) => item.kind === "puzzle");
  }

  showTicks() {
    const solved = this.puzzles.filter((item) => this.ticks.includes(item.name));
    for (const item of this.puzzles) item.option.text = `${solved.includes(item) ? "✓ " : ""}${item.title}`;
    this.part("menu optgroup").label = `Puzzles: ${solved.length} of ${this.puzzles.length} solved`;
  }

  listen() {
    const choose = (name) => (this.open(name), this.measure());
    this.part("menu").onchange = ({ target }) => choose(target.value);
    this.part("next").onclick = () => (choose(this.next.name), this.editor.box.focus());
    this.part("ask").onclick = () => this.showHint(this.part("hint").hidden);
    this.part("reset").onclick = () => this.reset();
    for (const button of this.explorer.all("[data-sheet]")) {
      button.onclick = () => this.showSheet(button.ariaPressed === "true" ? null : button.dataset.sheet);
    }
    for (const button of this.explorer.all(".lk-close")) button.onclick = () => this.showSheet(null);
    // The first edit brings the pictures into view, if the text box alone was.
    this.editor.box.addEventListener("input", () => this.root.scrollIntoView({ block: "nearest" }), { once: true });
    this.root.addEventListener("lk-highlight", () => this.markLines(true));
    this.root.addEventListener("lk-example", (event) => {
      if (!this.items.has(event.detail)) return;
      event.preventDefault();
      choose(event.detail);
      this.part("menu").focus();
    });
    // In the notebook a letter is a command, such as `x` to cut the cell; in the menu it searches.
    this.root.addEventListener("keydown", (event) => {
      if (event.key === "Escape") this.showSheet(null);
      const command = event.ctrlKey || event.metaKey || (event.shiftKey && event.key === "Enter");
      if (!command) event.stopPropagation();
    });
  }

  open(name, disabled = []) {
    if (this.timer) this.keep(this.item.name, this.editor.text);
    const item = (this.item = this.items.get(name));
    Object.assign(this, { beforeReset: null, nodes: new Map() });
    this.switches.disabled = disabled;
    item.opened = true;
    this.explorer.level = item.level;
    this.part("menu").value = name;
    this.part("about").replaceChildren(...withCode(item.about));
    this.part("hint").replaceChildren(...withCode(item.hint));
    this.part("ask").hidden = !item.hint;
    this.part("ask").textContent = item.kind === "puzzle" ? "Hint" : `How to prevent ${item.name}`;
    this.part("brief").dataset.kind = item.kind;
    this.root.classList.add("lk-blank"); // the last good picture is of another graph
    this.editor.text = item.draft ?? item.text;
    this.editor.showMistake(null);
    this.showHint(false);
    this.showVerdict({});
    this.showReset();
  }

  get edit() {
    return { item: this.item.name, text: this.editor.text, disabled: this.switches.disabled };
  }

  edited() {
    this.turn = null; // an answer that is on its way is about an older text
    this.beforeReset = null;
    this.unsent.set(this.item.name, (this.item.draft = this.editor.text));
    clearTimeout(this.timer);
    this.timer = setTimeout(() => this.measure(), PAUSE);
    this.root.ariaBusy = true;
    this.showReset();
    this.markLines();
  }

  async send(request) {
    const reply = await this.ask(request);
    if (reply.saved && this.unsent.all()[request.item] === request.text) this.unsent.set(request.item, undefined);
    return reply;
  }

  // Store a text without measuring it. If that fails, it stays among the unsent ones.
  keep(item, text) {
    this.send({ item, text, only_keep: true }).catch(() => {});
  }

  async measure() {
    this.timer = clearTimeout(this.timer);
    const [turn, { edit }] = [(this.turn = Symbol()), this];
    this.root.ariaBusy = true;
    const offline = { mistake: { sentence: OFFLINE }, ticks: this.ticks };
    const answer = await this.send(edit).catch(() => offline);
    if (turn === this.turn) this.show(answer, edit.text);
  }

  show(answer, text) {
    Object.assign(this, { ticks: answer.ticks, saved: answer.saved });
    this.root.ariaBusy = false;
    this.root.classList.toggle("lk-stale", Boolean(answer.mistake));
    if (answer.frames) {
      // A node is known by its line's text, so that it keeps its line while others are edited.
      const lines = text.split("\n");
      this.nodes = new Map();
      answer.notes.forEach((note, index) => {
        const line = lines[note.line - 1];
        this.nodes.set(line, { ...note, indices: [...(this.nodes.get(line)?.indices ?? []), String(index)] });
      });
      this.root.classList.remove("lk-blank");
      this.switches.show(answer.acted);
      this.explorer.load(answer.frames);
      const typed = this.boxesOf(lines[this.editor.cursorLine]);
      this.explorer.reveal([...typed, ...this.explorer.all(".lk-box.lk-fused")]);
    }
    this.showTicks();
    const mend = this.item.kind === "puzzle" ? "This text could not be measured." : "";
    this.showVerdict(answer.mistake ? { verdict: mend } : answer);
    this.editor.showMistake(answer.mistake);
    this.showStatus();
  }

  showVerdict({ solved, verdict }) {
    const { kind } = this.item;
    const at = this.puzzles.indexOf(this.item);
    const later = [...this.puzzles.slice(at + 1), ...this.puzzles.slice(0, Math.max(at, 0))];
    this.next = later.find((item) => !this.ticks.includes(item.name));
    const word = verdict && kind === "puzzle" ? [make("b", "", solved ? "✓ Solved. " : "Not yet. ")] : [];
    const own = this.editor.text === this.item.text ? WELCOME : EDITED;
    this.part("verdict").replaceChildren(...word, ...withCode(kind === "own" ? own : (verdict ?? "")));
    this.part("brief").classList.toggle("lk-solved", Boolean(solved));
    this.part("next").textContent = solved ? "Next puzzle" : "Try a puzzle";
    this.part("next").hidden = !this.next || !(solved || kind === "own");
  }

  showHint(shown) {
    this.part("hint").hidden = !shown;
    this.part("ask").ariaExpanded = shown;
    this.part("hint").parentNode.scrollTo(0, shown ? 9999 : 0);
  }

  showReset() {
    const button = this.part("reset");
    button.textContent = this.beforeReset === null ? "Reset" : "Undo";
    button.title = this.beforeReset === null ? "Go back to the first text" : "Bring your text back";
    button.disabled = this.beforeReset === null && this.editor.text === this.item.text;
  }

  reset() {
    const [text, undoing] = [this.editor.text, this.beforeReset !== null];
    this.editor.box.focus({ preventScroll: true });
    this.editor.box.select();
    this.editor.insert(this.beforeReset ?? this.item.text);
    this.editor.box.setSelectionRange(0, 0);
    this.beforeReset = undoing ? null : text;
    this.switches.disabled = [];
    this.showReset();
    this.measure();
  }

  showSheet(name) {
    const focused = document.activeElement.closest(".lk-sheet")?.dataset.name;
    for (const sheet of this.explorer.all(".lk-sheet")) sheet.hidden = sheet.dataset.name !== name;
    for (const button of this.explorer.all("[data-sheet]")) button.ariaPressed = button.dataset.sheet === name;
    if (focused) this.root.querySelector(`[data-sheet=${focused}]`).focus();
    if (name === "cell") this.copyCell();
  }

  async copyCell() {
    const quoted = this.editor.text.trimEnd().replace(/\\|"(?="")/g, "\\$&");
    const cell = `import labkit\n\ngraph = labkit.playground("""\n${quoted}\n""")\ngraph`;
    this.part("cell").textContent = cell;
    try {
      await navigator.clipboard.writeText(cell);
      this.part("copied").textContent = "Copied. Paste it into a new cell.";
    } catch {
      getSelection().selectAllChildren(this.part("cell"));
      this.part("copied").textContent = "Copy this, and paste it into a new cell.";
    }
  }

  // The boxes of the main graph. In a body's picture, a box's sources are not lines of the text.
  boxes(side) {
    const { layer, frame } = this.explorer;
    return layer && layer.name === frame.graphs[0].name ? this.explorer.all(`${side} .lk-box[data-sources]`) : [];
  }

  boxesOf(line, side = "") {
    const indices = this.nodes.get(line)?.indices ?? [];
    return this.boxes(side).filter((box) => sourcesOf(box).some((source) => indices.includes(source)));
  }

  // Each line takes the colour of what became of its node, and is lit while that node is selected.
  markLines(reveal = false) {
    this.editor.mark((line) => {
      const boxes = this.boxesOf(line, ".lk-before");
      const has = (name) => boxes.some((box) => box.classList.contains(`lk-${name}`));
      return [...FATES, "selected"].filter(has).map((name) => `lk-line-${name}`).join(" ");
    });
    const lit = this.part("line-selected");
    if (reveal && lit && document.activeElement !== this.editor.box) this.editor.reveal(lit);
  }

  followCursor() {
    this.showStatus();
    if (this.root.matches(".lk-blank")) return;
    const boxes = this.boxesOf(this.editor.lines[this.editor.cursorLine]);
    const box = boxes.find((found) => found.dataset.says);
    if (box || this.part("selected")) this.explorer.select(box);
    this.explorer.reveal(boxes);
  }

  showStatus() {
    const note = this.nodes.get(this.editor.lines[this.editor.cursorLine]);
    const unsaved = "Use Copy to keep your text, since .progress/playground.json cannot be written.";
    const parts = note ? [make("span", "", note.results), make("code", "", note.usage)] : [];
    this.part("status").replaceChildren(...(this.saved === false ? [make("b", "", unsaved)] : parts));
    this.part("status").title = [...this.part("status").childNodes].map((part) => part.textContent).join("\n");
  }
}

async function render({ model, el }) {
  const line = await model.widget_manager.get_model(model.get("line"));
  const playground = new Playground(el, model.get("state"), model.get("current"), (request) => ask(line, request));
  playground.root.classList.add("lk-live");
  const room = followRoom(playground.root);
  return () => (playground.explorer.pause(), room.disconnect());
}

export default { render };
