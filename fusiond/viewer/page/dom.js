// Small steps on the document. Names come from users, so text only ever goes into text nodes.

export const element = (id) => document.getElementById(id);

export const fromTemplate = (id) => element(id).content.firstElementChild.cloneNode(true);

export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text; // rewriting would undo a selection of the text
}

/** As `setText`, with what stands between backticks set as code. */
export function setProse(node, text) {
  if (node.dataset.prose === text) return;
  node.dataset.prose = text;
  const code = (part) => Object.assign(document.createElement("code"), { textContent: part });
  node.replaceChildren(...text.split(/`([^`]*)`/).map((part, n) => (n % 2 ? code(part) : part)));
}

/** Makes `parent` hold `count` children, and returns them. */
export function resize(parent, count, create) {
  while (parent.children.length > count) parent.lastElementChild.remove();
  while (parent.children.length < count) parent.append(create(parent.children.length));
  return [...parent.children];
}

/** Keeps a canvas at the screen's resolution, with its pen in CSS pixels, and calls `onResize`. */
export function keepSharp(canvas, onResize) {
  new ResizeObserver(() => {
    const [width, height] = [canvas.clientWidth || 1, canvas.clientHeight || 1];
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    canvas.getContext("2d").scale(devicePixelRatio, devicePixelRatio);
    onResize(width, height);
  }).observe(canvas);
}
