// The document and its canvases. Text is only ever set as `textContent`, so a name from a board or a file
// can never become markup.

export const element = (id) => document.getElementById(id);

const style = getComputedStyle(document.documentElement);
export const THEME = Object.fromEntries(
  ["line", "ink", "faint", "measured", "fitted"].map((name) => [name, style.getPropertyValue(`--${name}`)]),
);

export function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** Shows `text`, or hides the node when there is none. */
export function announce(node, text) {
  node.hidden = !text;
  write(node, text || "");
}

/** A cleared canvas of its own size on the screen, to draw on in CSS pixels. */
export function blank(canvas) {
  const width = Math.max(1, canvas.clientWidth), height = Math.max(1, canvas.clientHeight);
  const ratio = Math.min(devicePixelRatio, 2);
  const across = Math.ceil(width * ratio), down = Math.ceil(height * ratio);
  if (canvas.width !== across || canvas.height !== down) Object.assign(canvas, { width: across, height: down });
  const pen = canvas.getContext("2d");
  pen.reset();
  pen.scale(ratio, ratio);
  pen.font = "11px system-ui, sans-serif";
  return { pen, width, height, ratio };
}

export function stroke(pen, colour, lines, width = 1) {
  pen.beginPath();
  for (const line of lines) line.forEach(([x, y], k) => (k ? pen.lineTo(x, y) : pen.moveTo(x, y)));
  Object.assign(pen, { strokeStyle: colour, lineWidth: width, lineJoin: "bevel" });
  pen.stroke();
}
