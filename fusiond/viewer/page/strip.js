// The strip under a file's slider: outages and problems as bands, and errors against the truth as bars.

import { COLOURS } from "./colours.js";

export const [PROBLEM, OUTAGE] = [1, 2];
const BAND = 5; // pixels high

export function drawStrip(canvas, { condition, errors }) {
  const pen = canvas.getContext("2d");
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  const span = (bin, count) => {
    const [left, right] = [bin, bin + 1].map((edge) => Math.round((edge * width) / count));
    return [left, Math.max(right - left, 1)];
  };
  pen.clearRect(0, 0, width, height);
  const most = Math.max(1, ...errors);
  pen.fillStyle = COLOURS.errors;
  errors.forEach((count, bin) => {
    const [left, breadth] = span(bin, errors.length);
    pen.fillRect(left, height - BAND - 1, breadth, -Math.ceil(((height - BAND - 4) * count) / most));
  });
  // The graver come last, so that they win a pixel that several bins share.
  [COLOURS.fine, COLOURS.problem, COLOURS.outage].forEach((colour, level) => {
    pen.fillStyle = colour;
    condition.forEach((value, bin) => {
      const [left, breadth] = span(bin, condition.length);
      if (value === level) pen.fillRect(left, height - BAND, breadth, BAND);
    });
  });
}
