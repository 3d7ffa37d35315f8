const slides = [...document.querySelectorAll("main > section")];
const parts = (slide) => [...slide.querySelectorAll(":scope > [data-step]")];
// Every state that a key can reach: a slide, with so many of its fragments showing.
const stops = slides.flatMap((slide) =>
  [...new Set(parts(slide).map((part) => Number(part.dataset.step)))].map((step) => ({ slide, step })),
);
let at = 0;
document.body.classList.add("live");

function go(wanted) {
  at = Math.max(0, Math.min(wanted, stops.length - 1));
  const { slide, step } = stops[at];
  // An explorer in full screen would cover the new slide, and make the rest of the page inert.
  if (document.fullscreenElement?.closest("section") && !slide.contains(document.fullscreenElement)) document.exitFullscreen();
  for (const other of slides) other.classList.toggle("now", other === slide);
  for (const part of parts(slide)) part.classList.toggle("later", part.dataset.step > step);
  document.getElementById("place").textContent = `${slides.indexOf(slide) + 1} / ${slides.length}`;
  history.replaceState(null, "", new URL(`#${at + 1}`, location.href)); // JupyterLab adds a <base>
}

// A slide's one picture takes all the room there is: beside the words if it is tall, else below.
function arrange(slide) {
  const room = (part) => Math.max(300, 720 - slide.offsetHeight + part.offsetHeight);
  const explorer = slide.querySelector("[data-explorer]");
  if (explorer) return slide.style.setProperty("--lk-room", `${room(explorer)}px`);
  const [picture, ...others] = slide.querySelectorAll(".output img");
  if (!picture || others.length || picture.closest("table")) return;
  if (picture.closest(".output").querySelector("pre")) return; // the style sheet sets it beside its text
  const shape = picture.naturalWidth / picture.naturalHeight;
  if (shape < 1.5) {
    slide.classList.add("beside");
    slide.style.setProperty("--picture", `${Math.min(740, 660 * shape)}px`);
  } else {
    picture.style.width = `${room(picture) * shape}px`;
  }
}

function fit() {
  for (const slide of slides) {
    const height = Math.max(720, slide.offsetHeight);
    slide.style.transform = `scale(${Math.min(innerWidth / 1280, innerHeight / height)})`;
    slide.style.setProperty("--fit", 716 / height);
  }
}

const MOVES = {
  ArrowRight: 1, ArrowDown: 1, PageDown: 1, " ": 1, End: Infinity,
  ArrowLeft: -1, ArrowUp: -1, PageUp: -1, Home: -Infinity,
};
addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key.toLowerCase() === "f" && document.fullscreenEnabled) document.documentElement.requestFullscreen();
  if (!(event.key in MOVES)) return;
  event.preventDefault();
  document.activeElement.blur();
  go(at + MOVES[event.key]);
});
// After a click in an explorer, the arrow keys should still turn the page.
addEventListener("click", (event) => {
  if (event.detail && !event.target.closest("select")) document.activeElement.blur();
});
document.getElementById("back").onclick = () => go(at - 1);
document.getElementById("on").onclick = () => go(at + 1);
addEventListener("resize", fit);
addEventListener("load", () => {
  slides.forEach(arrange);
  fit();
});
go((parseInt(location.hash.slice(1), 10) || 1) - 1);
