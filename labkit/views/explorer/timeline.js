// A bar for each pass, as tall as the graph is large after it. Vendors' nodes are the orange part.

const counted = (number) => number.toLocaleString("en");

class Timeline {
  // `choose` is called with the index of the pass that the user picks.
  constructor(track, choose) {
    Object.assign(this, { track, choose });
    track.onpointerdown = (event) => (track.setPointerCapture(event.pointerId), this.drag(event));
    track.onpointermove = (event) => track.hasPointerCapture(event.pointerId) && this.drag(event);
    new ResizeObserver(() => this.passes && this.fit()).observe(track);
  }

  load({ passes, levels }) {
    const { track } = Object.assign(this, { passes, current: 0 });
    track.replaceChildren();
    const most = Math.max(1, ...passes.map((frame) => frame.nodes));
    this.stops = passes.map((frame, index) => {
      const bar = make("i", "");
      bar.style.setProperty("--share", frame.nodes / most);
      bar.style.setProperty("--vendor", `${(100 * frame.vendor) / (frame.nodes || 1)}%`);
      const column = make("div", "lk-column", make("b", "", counted(frame.nodes)), bar);
      const stop = make("div", "lk-stop", column, make("span", "", frame.captions[1]));
      stop.title = frame.captions[1];
      if (index === 0 || frame.level !== passes[index - 1].level) {
        const level = levels.find((other) => other.level === frame.level);
        track.append(make("div", "lk-span", make("small", "", level?.name ?? "")));
      }
      track.lastChild.append(stop);
      track.lastChild.style.setProperty("--stops", track.lastChild.children.length - 1);
      return stop;
    });
    track.setAttribute("aria-valuemax", passes.length - 1);
    this.fit();
  }

  drag({ clientX }) {
    const index = this.stops.findLastIndex((stop) => stop.getBoundingClientRect().left <= clientX);
    this.choose(Math.max(index, 0));
  }

  step(by) {
    this.choose(Math.max(0, Math.min(this.current + by, this.stops.length - 1)));
  }

  // The passes from `first` to `current` are those between the two pictures.
  mark(first, current) {
    this.current = current;
    this.track.setAttribute("aria-valuenow", current);
    this.track.setAttribute("aria-valuetext", this.passes[current].captions[1]);
    this.stops.forEach((stop, index) => {
      stop.classList.toggle("lk-covered", first <= index && index <= current);
      stop.classList.toggle("lk-current", index === current);
    });
    this.placeName();
  }

  // Names are never broken. If they do not all fit, only the current one is shown.
  fit() {
    this.track.classList.remove("lk-crowded");
    this.track.classList.toggle("lk-crowded", this.track.scrollWidth > this.track.clientWidth);
    this.placeName();
  }

  placeName() {
    const stop = this.stops[this.current];
    this.track.style.setProperty("--name", 0); // or its old place would count as width to scroll
    const middle = stop.offsetLeft + stop.offsetWidth / 2;
    this.track.scrollLeft = middle - this.track.clientWidth / 2;
    const width = stop.lastChild.offsetWidth;
    const end = this.track.scrollLeft + this.track.clientWidth;
    const left = Math.max(this.track.scrollLeft, Math.min(middle - width / 2, end - width));
    this.track.style.setProperty("--name", `${left}px`);
  }
}
