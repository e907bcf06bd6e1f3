// Wires the link, the map, the panels and the controls together.

import { Camera } from "./camera.js";
import { connect } from "./link.js";
import { drawMap, visibleTracks } from "./map.js";
import { showFrame, showState } from "./panel.js";
import { Player } from "./player.js";
import { Trails } from "./trails.js";

const PICK_RADIUS = 16; // pixels
const IDLE_MS = 500; // between questions while a file is paused, to notice a server that has gone

const element = (id) => document.getElementById(id);
const canvas = element("map");
const pen = canvas.getContext("2d", { alpha: false });
const player = new Player();

export const camera = new Camera();
export const trails = new Trails();
export let frame = null;
let selected = null;
let asked = {};
let drawPending = false;

function draw() {
  drawPending = false;
  if (frame) camera.follow(frame.platform, frame.tracks);
  const layers = Object.fromEntries(new FormData(element("layers")));
  drawMap(pen, camera, frame, { trails, layers, selected });
  const step = camera.gridStep;
  element("scale").style.width = `${step * camera.scale}px`;
  element("scale").textContent = `${+step.toFixed(3)} m`;
  element("follow").ariaPressed = camera.following;
}

function redraw() {
  if (!drawPending) requestAnimationFrame(draw);
  drawPending = true;
}

function select(id) {
  selected = id;
  if (document.activeElement !== element("find")) element("find").value = id ?? "";
  redraw();
}

function pick(left, top) {
  if (!frame) return;
  const distance = ({ x, y }) => Math.hypot(x - left, y - top);
  const [nearest] = visibleTracks(camera, frame.tracks)
    .filter((track) => distance(track) < PICK_RADIUS)
    .sort((a, b) => distance(a) - distance(b));
  element("find").blur();
  select(nearest ? frame.tracks.id[nearest.row] : null);
}

connect({
  request() {
    player.advance();
    const { position, jumped } = player;
    const samePicture = frame?.file && (position < frame.file.next || position === asked.position);
    const unchanged = samePicture && !jumped && selected === asked.selected;
    if (unchanged && performance.now() < asked.at + IDLE_MS) return null;
    asked = { position, selected, at: performance.now() };
    player.jumped = false;
    return { position, selected, past: jumped };
  },
  onFrame(next) {
    if (frame?.epoch && next.epoch !== frame.epoch) select(null); // the id may now be another object's
    frame = next;
    if (frame.past) trails.clear();
    for (const picture of [...(frame.past ?? []), frame]) trails.add(picture, frame.trail_step);
    player.describe(frame.file);
    showFrame(frame, selected);
    redraw();
  },
  onLost() {
    player.jumped = true;
    showState("no-viewer");
  },
});

new ResizeObserver(() => {
  [camera.width, camera.height] = [canvas.clientWidth || 1, canvas.clientHeight || 1];
  [canvas.width, canvas.height] = [camera.width * devicePixelRatio, camera.height * devicePixelRatio];
  pen.scale(devicePixelRatio, devicePixelRatio);
  draw();
}).observe(canvas);

camera.attach(canvas, redraw, pick);
canvas.addEventListener("pointermove", ({ offsetX, offsetY }) => {
  const [x, y] = camera.toWorld(offsetX, offsetY);
  element("cursor").textContent = `x ${x.toFixed(1)} m, y ${y.toFixed(1)} m`;
});
canvas.addEventListener("pointerleave", () => (element("cursor").textContent = ""));
element("layers").onchange = redraw;
element("find").oninput = ({ target }) => select(/^\d{1,15}$/.test(target.value.trim()) ? +target.value : null);

const tools = {
  follow: () => (camera.following = !camera.following),
  fit: () => frame && camera.fit(frame.platform, frame.tracks),
  "zoom-in": () => camera.zoom(1.5),
  "zoom-out": () => camera.zoom(1 / 1.5),
};
for (const [id, action] of Object.entries(tools)) element(id).onclick = () => (action(), redraw());

const keys = {
  f: tools.follow,
  0: tools.fit,
  "+": tools["zoom-in"],
  "=": tools["zoom-in"],
  "-": tools["zoom-out"],
  Escape: () => select(null),
  " ": () => player.toggle(),
  ArrowLeft: ({ shiftKey }) => player.seek(player.position - (shiftKey ? 1 : 0.1)),
  ArrowRight: ({ shiftKey }) => player.seek(player.position + (shiftKey ? 1 : 0.1)),
};
addEventListener("keydown", (event) => {
  const taken = event.key === " " ? "#find, select, button, [type=checkbox]" : "#find, select";
  if (!keys[event.key] || event.ctrlKey || event.metaKey || event.altKey || event.target.matches(taken)) return;
  event.preventDefault();
  keys[event.key](event);
  redraw();
});
