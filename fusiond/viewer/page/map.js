// Draws one frame. Points become pixels here, in doubles, so that UTM coordinates stay sharp.

const COLOURS = {
  ground: "#0b1017",
  grid: "#151d28",
  gridText: "#5d6d82",
  track: "#f1f5f9",
  velocity: "#5eead4",
  trail: "#2b6f6d",
  ellipse: "#b8c7d9",
  label: "#b8c7d9",
  selected: "#fde047",
  truth: "#f0abfc",
};
const SENSOR_COLOURS = ["#4cc2ff", "#ffa94d", "#a3e635", "#fb7185", "#a78bfa", "#d6b98c", "#34d399", "#818cf8"];
const SIGMAS_95 = Math.sqrt(5.991); // chi-square, two degrees of freedom
const CROWD = 300; // with more tracks than this in view, the map shows less of each
const STALE = 3; // seconds after which a sensor's last detections are no longer shown
const TAU = 2 * Math.PI;

export const sensorColour = (index) => SENSOR_COLOURS[index] ?? `hsl(${(index * 137.5) % 360} 75% 68%)`;

export function drawMap(pen, camera, frame, { trails, layers, selected }) {
  pen.fillStyle = COLOURS.ground;
  pen.fillRect(0, 0, camera.width, camera.height);
  pen.font = '11px system-ui, "Liberation Sans", sans-serif';
  drawGrid(pen, camera);
  if (!frame) return;
  const { tracks, sensors, platform } = frame;
  const inView = visibleTracks(camera, tracks);
  const crowded = inView.length > CROWD;
  if (layers.fields) sensors.forEach((sensor, n) => drawField(pen, camera, platform, sensor, sensorColour(n)));
  drawPlatform(pen, camera, platform);
  if (layers.trails) drawTrails(pen, camera, tracks, inView, trails, crowded, COLOURS.trail);
  if (layers.truth && frame.truth) drawTruth(pen, camera, frame.truth, crowded);
  if (layers.ellipses) drawEllipses(pen, camera, tracks, inView);
  if (layers.velocity) drawVelocities(pen, camera, tracks, inView, crowded);
  drawMarkers(pen, tracks, inView, crowded, COLOURS.track);
  if (layers.detections) {
    sensors.forEach(({ t, detections }, n) => {
      if (Math.abs(t - (frame.t ?? t)) < STALE) drawDetections(pen, camera, detections, crowded, sensorColour(n));
    });
  }
  if (layers.ids && !crowded) drawIds(pen, tracks, inView, COLOURS.label);

  const chosen = inView.filter(({ row }) => tracks.id[row] === selected);
  drawTrails(pen, camera, tracks, chosen, trails, false, COLOURS.selected);
  drawMarkers(pen, tracks, chosen, false, COLOURS.selected);
  drawIds(pen, tracks, chosen, COLOURS.selected);
  for (const { x, y } of chosen) stroke(pen, COLOURS.selected, 1.5, () => pen.arc(x, y, 11, 0, TAU));
}

/** The tracks on the canvas or just off it: each one's row in the frame, and its pixel. */
export function visibleTracks(camera, tracks) {
  const margin = 60;
  return tracks.px
    .map((px, row) => ({ row, x: camera.screenX(px), y: camera.screenY(tracks.py[row]) }))
    .filter(({ x, y }) => x > -margin && y > -margin && x < camera.width + margin && y < camera.height + margin);
}

function stroke(pen, colour, width, trace) {
  [pen.strokeStyle, pen.lineWidth] = [colour, width];
  pen.beginPath();
  trace();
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
  pen.globalAlpha = 0.4;
  stroke(pen, colour, 1, () => {
    pen.arc(x, y, far, ahead - half, ahead + half);
    if (half > 3.14) pen.moveTo(x + near * Math.cos(ahead + half), y + near * Math.sin(ahead + half));
    pen.arc(x, y, near, ahead + half, ahead - half, true);
    if (half <= 3.14) pen.closePath();
  });
  [pen.globalAlpha, pen.fillStyle] = [0.035, colour];
  if (far < offCanvas || half <= 3.14) pen.fill(); // a field without limits would only grey the map
  pen.globalAlpha = 1;
  pen.fillRect(x - 2, y - 2, 4, 4);
}

function drawPlatform(pen, camera, { x, y, yaw }) {
  pen.save();
  pen.translate(camera.screenX(x), camera.screenY(y));
  pen.rotate(-yaw);
  stroke(pen, COLOURS.track, 1.5, () => {
    for (const corner of [[12, 0], [5, 6], [-9, 6], [-9, -6], [5, -6]]) pen.lineTo(...corner);
    pen.closePath();
  });
  pen.restore();
}

// Each shape below is a path of its own: a browser without a GPU is far slower on one path of a thousand.

function drawTrails(pen, camera, tracks, inView, trails, crowded, colour) {
  for (const { row, x, y } of inView) {
    const path = trails.paths.get(tracks.id[row]) ?? [];
    stroke(pen, colour, crowded ? 1 : 1.6, () => {
      for (let n = 0; n < path.length; n += crowded ? 8 : 2) {
        pen.lineTo(camera.screenX(path[n]), camera.screenY(path[n + 1]));
      }
      pen.lineTo(x, y);
    });
  }
}

function drawVelocities(pen, camera, { vx, vy }, inView, crowded) {
  for (const { row, x, y } of inView) {
    stroke(pen, COLOURS.velocity, crowded ? 1 : 1.6, () => {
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

function drawMarkers(pen, { existence }, inView, crowded, colour) {
  pen.fillStyle = colour;
  for (const { row, x, y } of inView) {
    pen.globalAlpha = Math.max(existence[row], 0.3);
    if (crowded) {
      pen.fillRect(Math.round(x) - 1, Math.round(y) - 1, 3, 3);
    } else {
      pen.beginPath();
      pen.arc(x, y, 4.5, 0, TAU);
      pen.fill();
    }
  }
  pen.globalAlpha = 1;
}

function drawIds(pen, { id }, inView, colour) {
  pen.fillStyle = colour;
  for (const { row, x, y } of inView) pen.fillText(id[row], x + 10, y - 9);
}

function drawDetections(pen, camera, { px, py }, crowded, colour) {
  const size = crowded ? 2 : 4;
  pen.fillStyle = colour;
  px.forEach((x, n) => {
    pen.fillRect(Math.round(camera.screenX(x) - size / 2), Math.round(camera.screenY(py[n]) - size / 2), size, size);
  });
}

function drawTruth(pen, camera, truth, crowded) {
  const size = crowded ? 4 : 9;
  for (const { x, y } of visibleTracks(camera, truth)) {
    stroke(pen, COLOURS.truth, 1, () => {
      for (const [right, down] of [[1, 0], [0, 1], [-1, 0], [0, -1]]) pen.lineTo(x + size * right, y + size * down);
      pen.closePath();
    });
  }
}
