// Without a kernel, each explorer's state stands in the page, in the element that it is to fill.
for (const holder of document.querySelectorAll("[data-explorer]")) {
  new Explorer(holder, JSON.parse(holder.dataset.explorer));
}
