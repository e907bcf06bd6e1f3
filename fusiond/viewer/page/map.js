// Draws one frame. Points become pixels here, in doubles, so that UTM coordinates stay sharp.

import { classColours, COLOURS, sensorColour } from "./colours.js";
import { drawReturns } from "./returns.js";

const SIGMAS_95 = Math.sqrt(5.991); // chi-square, two degrees of freedom
const CROWD = 300; // with more tracks than this in view, the map shows less of each
const SCAN_LIFE = 3; // seconds after which a sensor's last scan is no longer shown
const LEAST_BOX = 7; // pixels; a smaller box is enlarged to this
const PICK_RADIUS = 16; // pixels from a box
const STILL_ALPHA = 0.42;
const TAU = 2 * Math.PI;

export const isStill = (tracks, row) => tracks.moving[row] < 0.5;

export function drawMap(pen, camera, frame, { trails, layers, selected }) {
  pen.fillStyle = COLOURS.ground;
  pen.fillRect(0, 0, camera.width, camera.height);
  pen.font = '11px system-ui, "Liberation Sans", sans-serif';
  pen.lineJoin = "round";
  drawGrid(pen, camera);
  if (!frame) return;
  const { tracks, sensors, platform } = frame;
  const colours = classColours(frame.class_names);
  const inView = visible(camera, tracks).map((track) => ({ ...track, colour: colours[tracks.class[track.row]] }));
  const shown = layers.still ? inView : inView.filter(({ row }) => !isStill(tracks, row));
  const moving = inView.filter(({ row }) => !isStill(tracks, row));
  const crowded = shown.length > CROWD;
  const fresh = (scan) => scan && Math.abs(scan.t - (frame.t ?? scan.t)) < SCAN_LIFE;

  sensors.forEach((sensor, n) => {
    if (layers.fields) drawField(pen, camera, platform, sensor, sensorColour(n));
    if (layers.returns && fresh(sensor.returns)) drawReturns(pen, camera, sensor.returns, sensorColour(n));
  });
  if (layers.trails) drawTrails(pen, camera, tracks, moving, trails, crowded);
  if (layers.truth && frame.truth) drawTruth(pen, camera, frame.truth, crowded);
  if (layers.ellipses) drawEllipses(pen, camera, tracks, moving);
  drawBoxes(pen, camera, tracks, shown, crowded);
  if (layers.velocity) drawVelocities(pen, camera, tracks, moving, crowded);
  sensors.forEach(({ detections, returns }, n) => {
    // Beside its own returns a detection says little, and would hide a small box.
    const size = crowded || (layers.returns && returns) ? 2 : 4;
    if (layers.detections && fresh(detections)) drawDetections(pen, camera, detections, size, sensorColour(n));
  });
  drawPlatform(pen, camera, platform);
  if (layers.ids && !crowded) drawIds(pen, camera, tracks, moving);

  const chosen = inView.filter(({ row }) => tracks.id[row] === selected);
  const highlighted = chosen.map((track) => ({ ...track, colour: COLOURS.selected }));
  drawTrails(pen, camera, tracks, highlighted, trails, false);
  drawIds(pen, camera, tracks, highlighted);
  for (const track of chosen) stroke(pen, COLOURS.selected, 1.5, () => traceBox(pen, boxOf(camera, tracks, track), 4));
}

/** The id of the track at a pixel, or null. */
export function trackAt(camera, tracks, layers, left, top) {
  let [nearest, least] = [null, PICK_RADIUS];
  for (const track of visible(camera, tracks)) {
    if (!layers.still && isStill(tracks, track.row)) continue;
    const { x, y, cos, sin, long, short } = boxOf(camera, tracks, track);
    const [along, across] = [(left - x) * cos + (top - y) * sin, (top - y) * cos - (left - x) * sin];
    const outside = Math.hypot(Math.max(Math.abs(along) - long, 0), Math.max(Math.abs(across) - short, 0));
    const distance = outside + 0.01 * Math.hypot(along, across); // of two boxes, the nearer centre
    if (distance < least) [nearest, least] = [tracks.id[track.row], distance];
  }
  return nearest;
}

/** The tracks or true objects on the canvas or just off it: each one's row, and its pixel. */
function visible(camera, { px, py, length }) {
  return px
    .map((x, row) => ({ row, x: camera.screenX(x), y: camera.screenY(py[row]) }))
    .filter(({ row, x, y }) => {
      const margin = 60 + length[row] * camera.scale;
      return x > -margin && y > -margin && x < camera.width + margin && y < camera.height + margin;
    });
}

/** A box in pixels: its centre, its direction, and half its length and width. */
function boxOf(camera, { length, width, yaw }, { row, x, y }) {
  const scale = Math.max(camera.scale, LEAST_BOX / Math.max(length[row], width[row], 1e-3));
  const [long, short] = [length[row], width[row]].map((size) => Math.max((size * scale) / 2, 1.5));
  return { x, y, cos: Math.cos(yaw[row]), sin: -Math.sin(yaw[row]), long, short };
}

function trace(pen, { x, y, cos, sin }, corners) {
  corners.forEach(([along, across], n) => {
    pen[n ? "lineTo" : "moveTo"](x + along * cos - across * sin, y + along * sin + across * cos);
  });
}

function traceBox(pen, box, margin = 0) {
  const [long, short] = [box.long + margin, box.short + margin];
  trace(pen, box, [[long, short], [-long, short], [-long, -short], [long, -short]]);
  pen.closePath();
}

function stroke(pen, colour, width, tracePath) {
  [pen.strokeStyle, pen.lineWidth] = [colour, width];
  pen.beginPath();
  tracePath();
  pen.stroke();
}

function drawGrid(pen, camera) {
  const step = camera.gridStep;
  const [left, top] = camera.toWorld(0, 0);
  const [right, bottom] = camera.toWorld(camera.width, camera.height);
  const multiples = (low, high) =>
    Array.from({ length: (high - low) / step + 2 }, (_, n) => (Math.floor(low / step) + n) * step);
  const columns = multiples(left, right).map((x) => [x, Math.round(camera.screenX(x))]);
  const rows = multiples(bottom, top).map((y) => [y, Math.round(camera.screenY(y))]);
  pen.fillStyle = COLOURS.grid;
  for (const [, x] of columns) pen.fillRect(x, 0, 1, camera.height);
  for (const [, y] of rows) pen.fillRect(0, y, camera.width, 1);
  pen.fillStyle = COLOURS.gridText;
  for (const [metres, x] of columns) if (x > 30) pen.fillText(+metres.toFixed(3), x + 4, 14);
  for (const [metres, y] of rows) if (y > 30 && y < camera.height - 40) pen.fillText(+metres.toFixed(3), 5, y - 4);
}

function drawField(pen, camera, platform, { mount, fov }, colour) {
  if (!mount || !fov) return;
  const [cos, sin] = [Math.cos(platform.yaw), Math.sin(platform.yaw)];
  const x = camera.screenX(platform.x + cos * mount.x - sin * mount.y);
  const y = camera.screenY(platform.y + sin * mount.x + cos * mount.y);
  const offCanvas = Math.hypot(x, y) + Math.hypot(camera.width, camera.height);
  const far = Math.min((fov.max_range ?? Infinity) * camera.scale, offCanvas);
  const near = Math.min(fov.min_range * camera.scale, far);
  const half = Math.min(fov.half_angle, Math.PI);
  const ahead = -(platform.yaw + mount.yaw);
  pen.globalAlpha = 0.25;
  stroke(pen, colour, 1, () => {
    pen.arc(x, y, far, ahead - half, ahead + half);
    if (half > 3.14) pen.moveTo(x + near * Math.cos(ahead + half), y + near * Math.sin(ahead + half));
    pen.arc(x, y, near, ahead + half, ahead - half, true);
    if (half <= 3.14) pen.closePath();
  });
  [pen.globalAlpha, pen.fillStyle] = [0.02, colour];
  if (far < offCanvas / 3) pen.fill(); // a field much larger than the canvas would only grey the map
  pen.globalAlpha = 1;
  pen.fillRect(x - 2, y - 2, 4, 4);
}

function drawPlatform(pen, camera, { x, y, yaw }) {
  pen.save();
  pen.translate(camera.screenX(x), camera.screenY(y));
  pen.rotate(-yaw);
  stroke(pen, COLOURS.platform, 1.5, () => {
    for (const corner of [[10, 0], [-7, 7], [-3, 0], [-7, -7]]) pen.lineTo(...corner);
    pen.closePath();
  });
  pen.fillStyle = COLOURS.platform;
  pen.fill();
  pen.restore();
}

// Each shape below is a path of its own: a browser without a GPU is far slower on one path of a thousand.

function drawTrails(pen, camera, tracks, inView, trails, crowded) {
  pen.globalAlpha = 0.35;
  for (const { row, x, y, colour } of inView) {
    const path = trails.paths.get(tracks.id[row]) ?? [];
    stroke(pen, colour, crowded ? 1 : 1.6, () => {
      for (let n = 0; n < path.length; n += crowded ? 8 : 2) {
        pen.lineTo(camera.screenX(path[n]), camera.screenY(path[n + 1]));
      }
      pen.lineTo(x, y);
    });
  }
  pen.globalAlpha = 1;
}

function drawVelocities(pen, camera, { vx, vy }, inView, crowded) {
  for (const { row, x, y, colour } of inView) {
    stroke(pen, colour, crowded ? 1 : 1.2, () => {
      const [right, down] = [vx[row] * camera.scale, -vy[row] * camera.scale];
      pen.moveTo(x, y);
      pen.lineTo(x + right, y + down);
      if (crowded || Math.hypot(right, down) < 12) return;
      for (const barb of [-0.45, 0.45]) {
        const angle = Math.atan2(down, right) + barb;
        pen.moveTo(x + right, y + down);
        pen.lineTo(x + right - 6 * Math.cos(angle), y + down - 6 * Math.sin(angle));
      }
    });
  }
}

function drawEllipses(pen, camera, { xx, xy, yy }, inView) {
  for (const { row, x, y } of inView) {
    const mean = (xx[row] + yy[row]) / 2;
    const spread = Math.hypot((xx[row] - yy[row]) / 2, xy[row]);
    const [long, short] = [mean + spread, Math.max(mean - spread, 0)].map(
      (variance) => SIGMAS_95 * Math.sqrt(variance) * camera.scale,
    );
    const tilt = Math.atan2(2 * xy[row], xx[row] - yy[row]) / 2;
    if (long > 3) stroke(pen, COLOURS.ellipse, 1, () => pen.ellipse(x, y, long, short, -tilt, 0, TAU));
  }
}

function drawBoxes(pen, camera, tracks, inView, crowded) {
  for (const track of inView) {
    const { row, x, y, colour } = track;
    const box = boxOf(camera, tracks, track);
    const alpha = Math.max(tracks.existence[row], 0.5) * (isStill(tracks, row) ? STILL_ALPHA : 1);
    [pen.fillStyle, pen.globalAlpha] = [colour, alpha];
    if (crowded && box.long < LEAST_BOX) {
      pen.fillRect(Math.round(x) - 1, Math.round(y) - 1, 3, 3);
      continue;
    }
    stroke(pen, colour, isStill(tracks, row) ? 1 : 2, () => traceBox(pen, box));
    pen.globalAlpha = 0.18 * alpha;
    pen.fill();
    pen.globalAlpha = alpha;
    if (box.long < LEAST_BOX || isStill(tracks, row)) continue;
    const back = box.long - Math.min(box.short, box.long);
    stroke(pen, colour, 1, () => trace(pen, box, [[back, box.short], [box.long, 0], [back, -box.short]]));
  }
  pen.globalAlpha = 1;
}

/** An id that would overlap an earlier one is left out. */
function drawIds(pen, camera, tracks, inView) {
  const drawn = [];
  pen.textAlign = "center";
  for (const track of inView) {
    const { x, y, cos, sin, long, short } = boxOf(camera, tracks, track);
    const text = `${tracks.id[track.row]}`;
    const label = { x, y: y - Math.abs(long * sin) - Math.abs(short * cos) - 7, reach: 4 * text.length };
    const overlaps = (other) => Math.abs(other.x - x) < other.reach + label.reach && Math.abs(other.y - label.y) < 12;
    if (drawn.some(overlaps)) continue;
    drawn.push(label);
    pen.fillStyle = track.colour;
    pen.fillText(text, x, label.y);
  }
  pen.textAlign = "start";
}

function drawDetections(pen, camera, { px, py }, size, colour) {
  pen.fillStyle = colour;
  px.forEach((x, n) => {
    pen.fillRect(Math.round(camera.screenX(x) - size / 2), Math.round(camera.screenY(py[n]) - size / 2), size, size);
  });
}

/** A dashed box, or a diamond where the truth has no size or the box would be too small to see. */
function drawTruth(pen, camera, truth, crowded) {
  for (const object of visible(camera, truth)) {
    const boxed = truth.length[object.row] * camera.scale > LEAST_BOX;
    const reach = crowded || truth.length[object.row] ? 4 : 7;
    const diamond = { ...object, cos: Math.SQRT1_2, sin: Math.SQRT1_2, long: reach, short: reach };
    pen.globalAlpha = truth.ignored[object.row] ? 0.3 : 1;
    pen.setLineDash(boxed ? [4, 3] : []);
    stroke(pen, COLOURS.truth, 1, () => traceBox(pen, boxed ? boxOf(camera, truth, object) : diamond));
  }
  pen.setLineDash([]);
  pen.globalAlpha = 1;
}
