// A plain textarea with clear text, over a copy of its lines that has the numbers and the colours.

const TOKENS = /(?<comment>#.*)|(?<number>"[^"]*"|(?<![\w.])-?\d[\d.e-]*)|(?<type>\b(?:b?float|double|u?int|bool|string)\d*\b)|(?<operator>\b[A-Z]\w*(?=\s*[(<]))/g;

function coloured(line) {
  const parts = [];
  let end = 0;
  for (const found of line.matchAll(TOKENS)) {
    const kind = Object.keys(found.groups).find((name) => found.groups[name]);
    parts.push(line.slice(end, found.index), make("span", `lk-code-${kind}`, found[0]));
    end = found.index + found[0].length;
  }
  return [...parts, line.slice(end)];
}

class Editor {
  // `on` has `edit()`, `move()` for the cursor, `submit()` and `escape()`.
  constructor(root, on) {
    this.root = root;
    this.box = root.querySelector("textarea");
    this.copy = root.querySelector(".lk-lines");
    this.bubble = root.parentNode.querySelector(".lk-mistake");
    this.box.oninput = () => (this.paint(), on.edit());
    this.box.onkeyup = this.box.onclick = () => on.move();
    this.box.onkeydown = (event) => {
      const command = event.ctrlKey || event.metaKey;
      if (command && event.key === "s") return; // the notebook saves; no other key reaches it
      event.stopPropagation();
      if (event.key === "Escape") return on.escape();
      if (event.key !== "Enter" || event.isComposing) return;
      event.preventDefault();
      if (command || event.shiftKey) return on.submit();
      const before = this.box.value.slice(0, this.box.selectionStart).split("\n").at(-1);
      this.insert(`\n${before.match(/^ */)[0]}${before.endsWith("{") ? "  " : ""}`);
    };
  }

  get text() {
    return this.box.value;
  }

  set text(text) {
    this.box.value = text;
    this.box.setSelectionRange(0, 0);
    this.root.scrollTo(0, 0);
    this.paint();
  }

  // Lines count from 0 here.
  get cursorLine() {
    return this.text.slice(0, this.box.selectionStart).split("\n").length - 1;
  }

  // As if it were typed, so that the browser's own undo still works.
  insert(text) {
    if (document.execCommand("insertText", false, text)) return;
    this.box.setRangeText(text, this.box.selectionStart, this.box.selectionEnd, "end");
    this.box.oninput();
  }

  paint() {
    this.lines = this.text.split("\n");
    this.copy.replaceChildren(...this.lines.map((line) => make("div", "", ...coloured(line))));
  }

  // `classOf(line)` gives the CSS classes for a line's text.
  mark(classOf) {
    this.lines.forEach((line, index) => (this.copy.children[index].className = classOf(line)));
    this.markMistake();
  }

  reveal(element) {
    const [inner, outer] = [element.getBoundingClientRect(), this.root.getBoundingClientRect()];
    this.root.scrollBy(0, Math.min(inner.top - outer.top, Math.max(0, inner.bottom - outer.bottom + 4)));
  }

  showMistake(mistake) {
    this.mistake = mistake;
    const where = mistake?.line ? [make("b", "", `Line ${mistake.line}: `)] : [];
    this.bubble.replaceChildren(...(mistake ? [...where, ...withCode(mistake.sentence)] : []));
    this.markMistake();
    const wrong = this.copy.querySelector(".lk-wrong");
    const typing = document.activeElement === this.box;
    if (mistake && (typing || wrong)) this.reveal(typing ? this.copy.children[this.cursorLine] : wrong);
  }

  markMistake() {
    const rows = [...this.copy.children];
    const index = Math.min(this.mistake?.line ?? 0, rows.length) - 1;
    rows.forEach((row, i) => row.classList.toggle("lk-wrong", i === index));
  }
}
