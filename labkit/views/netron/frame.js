// Shows Netron in iframes. Its scripts and the model come from memory, so it needs no server.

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
    const observer = new IntersectionObserver(async (entries) => {
      if (!entries.some((entry) => entry.isIntersecting)) return;
      observer.disconnect();
      const unpacked = await files;
      frame.onload = () => startNetron(frame, unpacked, content);
      frame.srcdoc = unpacked["index.html"];
    });
    observer.observe(frame);
  }
  return view;
}

function startNetron(frame, files, content) {
  const frameWindow = frame.contentWindow;
  const urls = new Map();
  // Makes a blob URL for a module. A relative import cannot be resolved against a blob URL, so
  // each one, such as "./base.js", is replaced with the blob URL of that module.
  function moduleUrl(name) {
    if (!urls.has(name)) {
      const source = files[name].replace(/['"]\.\/([\w-]+\.js)['"]/g, (original, other) =>
        other in files ? `"${moduleUrl(other)}"` : original,
      );
      const blob = new frameWindow.Blob([source], { type: "text/javascript" });
      urls.set(name, frameWindow.URL.createObjectURL(blob));
    }
    return urls.get(name);
  }
  const fail = () => frame.dispatchEvent(new Event("lk-failed", { bubbles: true }));
  frameWindow.labkit = { moduleUrl, files, content };
  frameWindow.onerror = fail; // host.js removes this once Netron can show its own errors
  const script = frameWindow.document.createElement("script");
  Object.assign(script, { type: "module", src: moduleUrl("labkit-host.js"), onerror: fail });
  frameWindow.document.head.append(script);
}
