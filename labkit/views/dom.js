// Children that are strings become text, never markup.
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

// A sentence as children for `make`, with each piece in backticks as code.
function withCode(sentence) {
  return sentence.split("`").map((piece, index) => (index % 2 ? make("code", "", piece) : piece));
}
