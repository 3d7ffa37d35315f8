// The explorer in a notebook, where a kernel can time a level or send Netron.

async function render({ model, el }) {
  const line = await model.widget_manager.get_model(model.get("line"));
  const explorer = new Explorer(el, model.get("state"), {
    time: async ({ level }) => (await ask(line, { time: level })).layer,
    netron: async ({ stages, captions }) => {
      const wanted = [...new Map(stages.map((stage, side) => [stage, captions[side]]))];
      const { panes, buffers: [program, ...contents] } = await ask(line, { netron: wanted });
      return netronView({ program, panes: panes.map((pane, i) => ({ ...pane, content: contents[i] })) });
    },
  });
  explorer.root.classList.add("lk-live");
  const room = followRoom(explorer.root);
  return () => (explorer.pause(), room.disconnect());
}

export default { render };
