// Wires the link, the map, the panels and the controls together.

import { Camera, PLATFORM } from "./camera.js";
import { element, keepSharp, setText } from "./dom.js";
import { attachGestures } from "./gestures.js";
import { attachKeys } from "./keyboard.js";
import { connect } from "./link.js";
import { drawMap, trackAt } from "./map.js";
import { showState } from "./notices.js";
import { showFrame } from "./panel.js";
import { Player } from "./player.js";
import { unpackReturns } from "./returns.js";
import { Trails } from "./trails.js";

const IDLE_MS = 500; // between questions while a file is paused, to notice a server that has gone
const PAN_PIXELS = 60; // for each press of a key

const canvas = element("map");
const pen = canvas.getContext("2d", { alpha: false });

export const player = new Player();
export const camera = new Camera();
export const trails = new Trails();
export let frame = null;
let selected = null;
let asked = {};
let drawPending = false;

const layers = () => Object.fromEntries(new FormData(element("layers")));
const followable = () => selected ?? PLATFORM;

function draw() {
  drawPending = false;
  if (frame) camera.update(frame);
  drawMap(pen, camera, frame, { trails, layers: layers(), selected });
  const step = camera.gridStep;
  element("scale").style.width = `${step * camera.scale}px`;
  setText(element("scale"), `${+step.toFixed(3)} m`);
  setText(element("follow"), selected === null ? "Follow platform" : `Follow track ${selected}`);
  element("follow").ariaPressed = camera.target === followable();
  element("auto").ariaPressed = camera.automatic;
}

function redraw() {
  if (!drawPending) requestAnimationFrame(draw);
  drawPending = true;
}

function select(id) {
  if (camera.target === selected && selected !== null) camera.follow(id);
  selected = id;
  if (id !== null) document.querySelector("aside").scrollTop = 0;
  redraw();
}

/** Selects, and says so in the id box. */
function choose(id) {
  element("find").value = id ?? "";
  select(id);
}

connect({
  request() {
    player.advance();
    const { position, jumped } = player;
    const returns = Boolean(layers().returns);
    const samePicture = frame?.file && (position < frame.file.next || position === frame.file.position);
    const unchanged = samePicture && !jumped && selected === asked.selected && returns === asked.returns;
    if (unchanged && performance.now() < asked.at + IDLE_MS) return null;
    asked = { selected, returns, at: performance.now() };
    player.jumped = false;
    return { position, selected, returns, past: jumped, strip: player.wantsStrip() };
  },
  onFrame(next) {
    const restarted = frame?.epoch && next.epoch !== frame.epoch;
    if (restarted) choose(null); // the id may now be another object's
    if (restarted || next.past) camera.forget();
    for (const sensor of next.sensors) sensor.returns &&= unpackReturns(sensor.returns);
    frame = next;
    if (frame.past) trails.clear();
    for (const picture of [...(frame.past ?? []), frame]) trails.add(picture, frame.trail_step);
    player.describe(frame.file);
    showState(frame.state, frame);
    showFrame(frame, selected, player.strip);
    redraw();
  },
  onLost() {
    player.reconnect();
    showState("no-viewer");
  },
});

keepSharp(canvas, (width, height) => {
  [camera.width, camera.height] = [width, height];
  camera.forget();
  draw();
});

attachGestures(canvas, camera, redraw, (left, top) => {
  element("find").blur();
  if (frame) choose(trackAt(camera, frame.tracks, layers(), left, top));
});
canvas.addEventListener("pointermove", ({ offsetX, offsetY }) => {
  const [x, y] = camera.toWorld(offsetX, offsetY);
  element("cursor").textContent = `x ${x.toFixed(1)} m, y ${y.toFixed(1)} m`;
});
canvas.addEventListener("pointerleave", () => (element("cursor").textContent = ""));
element("layers").onchange = redraw;
element("find").oninput = ({ target }) => {
  select(/^\d{1,15}$/.test(target.value.trim()) ? +target.value : null);
  if (selected !== null) camera.follow(selected);
};

const tools = {
  auto: () => camera.reset(),
  follow: () => camera.follow(camera.target === followable() ? null : followable()),
  fit: () => frame && camera.fit(frame),
  "zoom-in": () => camera.zoom(1.5),
  "zoom-out": () => camera.zoom(1 / 1.5),
};
for (const [id, action] of Object.entries(tools)) element(id).onclick = () => (action(), redraw());

const pan = (east, north) => () => camera.pan(-east * PAN_PIXELS, north * PAN_PIXELS);
const seekOrPan = (sign) => ({ shiftKey }) =>
  frame?.file ? player.seek(player.position + sign * (shiftKey ? 1 : 0.1)) : pan(sign, 0)();
attachKeys(
  {
    r: tools.auto,
    f: tools.follow,
    0: tools.fit,
    "+": tools["zoom-in"],
    "=": tools["zoom-in"],
    "-": tools["zoom-out"],
    w: pan(0, 1),
    a: pan(-1, 0),
    s: pan(0, -1),
    d: pan(1, 0),
    ArrowUp: pan(0, 1),
    ArrowDown: pan(0, -1),
    ArrowLeft: seekOrPan(-1),
    ArrowRight: seekOrPan(1),
    " ": () => player.toggle(),
    "/": () => (element("find").focus(), element("find").select()),
    Escape: () => choose(null),
  },
  redraw,
);
