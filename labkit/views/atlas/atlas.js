// The search keeps the entries that hold every word typed, in their text or their picture.
const search = document.querySelector("input");
const entries = [...document.querySelectorAll("article")].map((article) => ({
  article,
  link: document.querySelector(`nav a[href="#${article.id}"]`),
  text: article.textContent.toLowerCase(),
}));

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  for (const { article, link, text } of entries) {
    article.hidden = link.hidden = !words.every((word) => text.includes(word));
  }
  const shown = entries.filter(({ article }) => !article.hidden).length;
  document.querySelector("[role=status]").textContent = shown
    ? `${shown} of ${entries.length} passes and rules`
    : "No entry has all of these words.";
}

search.addEventListener("input", () => {
  filter();
  scrollTo(0, 0);
});
// A link from one entry may lead to another that the search has hidden.
document.querySelector("main").addEventListener("click", (event) => {
  if (event.target.closest("a")) {
    search.value = "";
    filter();
  }
});
filter();
