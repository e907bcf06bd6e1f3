// Raw returns: their packed form, and their drawing.

// Returns are brighter the higher they are above the lowest, so that the ground recedes.
const SHADES = [
  { above: -Infinity, alpha: 0.45 },
  { above: 0.4, alpha: 0.65 },
  { above: 0.9, alpha: 0.9 },
];
const SPARSE = 500; // a scan of fewer returns gets larger dots

/** Turns base64 of int16 triples, in units of `step` from `origin`, into columns in metres. */
export function unpackReturns({ t, origin, step, points }) {
  const text = atob(points);
  const bytes = new Uint8Array(text.length);
  for (let n = 0; n < text.length; n++) bytes[n] = text.charCodeAt(n);
  const units = new Int16Array(bytes.buffer);
  const [px, py, pz] = origin.map((start, axis) => {
    const column = new Float64Array(units.length / 3);
    for (let n = 0; n < column.length; n++) column[n] = start + step * units[3 * n + axis];
    return column;
  });
  return { t, px, py, pz };
}

export function drawReturns(pen, camera, { px, py, pz }, colour) {
  const heights = pz.filter((_, n) => n % 16 === 0).sort();
  const [low, high] = [0.1, 0.95].map((share) => heights[Math.floor(share * heights.length)]);
  const flat = px.length < SPARSE || high - low < SHADES[1].above;
  pen.fillStyle = colour;
  SHADES.forEach(({ above, alpha }, shade) => {
    pen.globalAlpha = alpha;
    const size = px.length < SPARSE ? 3 : flat || camera.scale > (shade ? 12 : 40) ? 2 : 1;
    const below = SHADES[shade + 1]?.above ?? Infinity;
    for (let n = 0; n < px.length; n++) {
      const height = flat ? SHADES.at(-1).above : pz[n] - low;
      if (height < above || height >= below) continue;
      const x = Math.round(camera.screenX(px[n]) - size / 2);
      const y = Math.round(camera.screenY(py[n]) - size / 2);
      if (x >= 0 && y >= 0 && x < camera.width && y < camera.height) pen.fillRect(x, y, size, size);
    }
  });
  pen.globalAlpha = 1;
}
