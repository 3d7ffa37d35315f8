// Netron in frames that need no server: its scripts and the model reach each frame from memory.

// `program` is what program.py packs. Each pane has a title, a note and a model's bytes.
// The view fires `lk-failed` if Netron cannot start.
function netronView({ program, panes }) {
  const unzipped = new Blob([program]).stream().pipeThrough(new DecompressionStream("gzip"));
  const files = new Response(unzipped).json();
  const view = make("div", "lk-netron");
  for (const { title, note, content } of panes) {
    const frame = make("iframe", "");
    frame.title = `Netron: ${title}`;
    const caption = make("figcaption", "", make("b", "", title), make("span", "", note));
    caption.title = `${title}: ${note}`;
    const holder = make("div", "lk-frame", frame);
    holder.tabIndex = -1; // it takes the focus when Netron hands a key back to the page
    view.append(make("figure", "", caption, holder));
    // Netron measures its text as it draws, so it must not start while it is out of sight.
    const sight = new IntersectionObserver(async (entries) => {
      if (!entries.some((entry) => entry.isIntersecting)) return;
      sight.disconnect();
      const unpacked = await files;
      frame.onload = () => startNetron(frame, unpacked, content);
      frame.srcdoc = unpacked["index.html"];
    });
    sight.observe(frame);
  }
  return view;
}

function startNetron(frame, files, content) {
  const inside = frame.contentWindow;
  const addresses = new Map();
  // A module gets an address of the frame's own, as does each module that it imports.
  function address(name) {
    if (!addresses.has(name)) {
      const source = files[name].replace(/['"]\.\/([\w-]+\.js)['"]/g, (written, other) =>
        other in files ? `"${address(other)}"` : written,
      );
      const blob = new inside.Blob([source], { type: "text/javascript" });
      addresses.set(name, inside.URL.createObjectURL(blob));
    }
    return addresses.get(name);
  }
  const fail = () => frame.dispatchEvent(new Event("lk-failed", { bubbles: true }));
  inside.labkit = { address, files, content };
  inside.onerror = fail; // until Netron is up, and shows its own errors
  const script = inside.document.createElement("script");
  Object.assign(script, { type: "module", src: address("labkit-host.js"), onerror: fail });
  inside.document.head.append(script);
}
