// The browser holds each text until the kernel has stored it, so a reload or a restart loses none.
class Unsent {
  constructor(store) {
    this.key = `labkit-playground-1:${store}`;
  }

  all() {
    try {
      return JSON.parse(localStorage.getItem(this.key)) ?? {};
    } catch {
      return {};
    }
  }

  set(item, text) {
    const texts = JSON.stringify({ ...this.all(), [item]: text });
    try {
      texts === "{}" ? localStorage.removeItem(this.key) : localStorage.setItem(this.key, texts);
    } catch {
      // Storage is full or forbidden, and the kernel's copy has to do.
    }
  }
}
