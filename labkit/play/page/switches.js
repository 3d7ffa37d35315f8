// A checkbox for each pass that acted or is switched off.

class Switches {
  // `change` is called when the learner has changed `disabled`.
  constructor(root, change) {
    Object.assign(this, { root, disabled: [] });
    root.onchange = ({ target: { value, checked } }) => {
      this.disabled = this.disabled.filter((name) => name !== value).concat(checked ? [] : value);
      change();
    };
  }

  // While a pass is off, the switches keep their places, and one that steps in goes at the end.
  show(acted) {
    const inputs = () => [...this.root.querySelectorAll("input")];
    const focused = inputs().find((input) => input === document.activeElement)?.value;
    const wanted = [...acted, ...this.disabled];
    const old = this.disabled.length ? inputs().map((input) => input.value) : [];
    const names = new Set([...old.filter((name) => wanted.includes(name)), ...wanted]);
    this.root.replaceChildren(...[...names].map((name) => this.checkbox(name)));
    inputs().find((input) => input.value === focused)?.focus({ preventScroll: true });
  }

  checkbox(name) {
    const checked = !this.disabled.includes(name);
    const input = Object.assign(make("input", ""), { type: "checkbox", value: name, checked });
    return Object.assign(make("label", "", input, name), { title: "Switch this pass off, to see what steps in" });
  }
}
