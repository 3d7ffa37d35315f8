// What a view needs in a notebook: a line to its kernel, and the height that it may have.

const GONE = "The kernel that made this view has stopped; run this cell again.";

// `line` is the widget that Python answers on. A reply has a `problem`, or else what was asked for.
async function ask(line, request) {
  const id = Math.random();
  const listeners = {};
  try {
    return await new Promise((resolve, reject) => {
      listeners.comm_live_update = () => line.comm_live || reject(new Error(GONE));
      listeners["msg:custom"] = (reply, buffers) => {
        if (reply.id !== id) return;
        if (reply.problem) reject(new Error(reply.problem));
        else resolve({ ...reply, buffers });
      };
      line.on(listeners);
      listeners.comm_live_update();
      try {
        line.send({ id, ...request });
      } catch {
        reject(new Error(GONE)); // it was shut down
      }
    });
  } finally {
    line.off(listeners);
  }
}

// JupyterLab's notebook is shorter than the window, and may share it with other panels.
function followRoom(root) {
  const observer = new ResizeObserver(() => {
    const notebook = root.closest(".jp-WindowedPanel-outer");
    if (!notebook?.clientHeight) return;
    root.style.setProperty("--view", `${notebook.clientHeight}px`);
    if (notebook !== observed) observer.observe((observed = notebook));
  });
  let observed;
  observer.observe(root.parentElement);
  return observer;
}
