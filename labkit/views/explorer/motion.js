// From one picture to the next: nodes slide into the node that swallows them, or back out of it.

const MOTION = { duration: 520, easing: "cubic-bezier(0.4, 0, 0.2, 1)" };

function boxesOf(picture) {
  return new Map([...picture.querySelectorAll(".lk-box")].map((box) => [box.dataset.key, box]));
}

function pose(box, scale) {
  const { e, f } = box.transform.baseVal.getItem(0).matrix;
  return `translate(${e}px, ${f}px) scale(${scale})`;
}

function sourcesOf(box) {
  return box.dataset.sources?.split(" ").filter(Boolean) ?? [];
}

// The box among `others` that stands for this one and more.
function swallower(box, others) {
  const own = sourcesOf(box);
  return others.find((other) => {
    const theirs = sourcesOf(other);
    return own.length && theirs.length > own.length && own.every((s) => theirs.includes(s));
  });
}

// `picture` has just taken the place of `old`, on the same layout.
function animate(old, picture) {
  if (matchMedia("(prefers-reduced-motion: reduce)").matches) return;
  const [was, now] = [boxesOf(old), boxesOf(picture)];
  const gone = [...was.values()].filter((box) => !now.has(box.dataset.key));
  const come = [...now.values()].filter((box) => !was.has(box.dataset.key));
  for (const box of gone) {
    const heir = swallower(box, come);
    const end = heir ? pose(heir, 0.9) : pose(box, 0.5);
    box.classList.replace("lk-box", "lk-leaving");
    box.removeAttribute("tabindex");
    box.setAttribute("aria-hidden", "true");
    picture.append(box);
    const frames = [
      { transform: pose(box, 1), opacity: 1 },
      { opacity: 0.9, offset: 0.7 },
      { transform: end, opacity: 0 },
    ];
    const motion = box.animate(frames, MOTION);
    motion.onfinish = motion.oncancel = () => box.remove();
  }
  for (const box of come) {
    const parent = swallower(box, gone);
    const start = { transform: parent ? pose(parent, 0.9) : pose(box, 0.8), opacity: 0 };
    const wait = parent ? [] : [{ ...start, offset: 0.45 }];
    box.animate([start, ...wait, { transform: pose(box, 1), opacity: 1 }], MOTION);
  }
}

