// The text around the map. Names come from users, so they only ever go into `textContent`.

import { sensorColour } from "./map.js";

const element = (id) => document.getElementById(id);
const STATES = {
  live: ["Live"],
  file: ["File"],
  idle: ["Waiting", "No detections yet", "The daemon is running, and no sensor's message has been fused."],
  "no-daemon": ["Disconnected", "No word from the daemon", "The page resumes when “fusiond run” answers."],
  "no-viewer": ["Disconnected", "No word from the viewer", "The page resumes when “fusiond view” answers."],
};
const UNITS = { turn_rate: " rad/s", ax: " m/s²", ay: " m/s²" };

function setText(node, text) {
  if (node.textContent !== text) node.textContent = text; // rewriting would undo a selection of the text
}

/** Makes `parent` hold `count` children, and returns them. */
function resize(parent, count, create) {
  while (parent.children.length > count) parent.lastElementChild.remove();
  while (parent.children.length < count) parent.append(create(parent.children.length));
  return [...parent.children];
}

export function showState(state, problem) {
  const [word, ...advice] = STATES[state];
  const notice = problem ? ["The file is shown only in part", problem] : advice;
  document.body.dataset.state = state;
  setText(element("state"), word);
  element("notice").hidden = !notice.length;
  notice.forEach((text, n) => setText(element("notice").children[n], text));
}

export function showFrame(frame, selected) {
  const count = frame.tracks.id.length;
  showState(frame.state, frame.file?.problem);
  setText(element("source"), frame.source);
  setText(element("count"), `${count}`);
  setText(element("count-unit"), count === 1 ? "track" : "tracks");
  setText(element("clock"), frame.t === null ? "–" : `${frame.t.toFixed(2)} s`);
  element("truth-layer").hidden = !frame.truth;
  showSensors(frame.sensors);
  showTrack(frame.selected?.id === selected ? frame.selected : null, selected, frame);
}

function showSensors(sensors) {
  const create = () => element("sensor").content.firstElementChild.cloneNode(true);
  resize(element("sensors"), sensors.length, create).forEach((item, n) => {
    const { name, kind, verdict, advice, summary } = sensors[n];
    const [swatch, title, badge, figures, remedy] = item.children;
    swatch.style.color = kind === "pose" ? "transparent" : sensorColour(n);
    title.title = name;
    badge.dataset.verdict = verdict;
    setText(title, name);
    setText(badge, verdict);
    setText(figures, summary);
    setText(remedy, advice);
  });
}

function showTrack(track, selected, frame) {
  const absent = selected !== null && !frame.tracks.id.includes(selected);
  element("hint").hidden = Boolean(track);
  setText(element("hint"), absent ? `No track ${selected} in this picture.` : "Click a track, or type its id.");
  const cells = track ? describeTrack(track, frame).flat() : [];
  const create = (n) => document.createElement(n % 2 ? "dd" : "dt");
  resize(element("details"), cells.length, create).forEach((cell, n) => setText(cell, cells[n]));
}

function describeTrack({ id, px, py, vx, vy, cov, existence, age, last_seen, sensors, ...own }, { t, platform }) {
  const numbers = (...values) => values.flat().map((value) => Number(value).toFixed(2)).join(", ");
  const deviations = (...at) => numbers(at.map((n) => Math.sqrt(cov[5 * n])));
  const title = (key) => key[0].toUpperCase() + key.slice(1).replaceAll("_", " ");
  return [
    ["Position", `${numbers(px, py)} m`],
    ["  deviation", `${deviations(0, 1)} m`],
    ["Velocity", `${numbers(vx, vy)} m/s`],
    ["  deviation", `${deviations(2, 3)} m/s`],
    ["Speed", `${numbers(Math.hypot(vx, vy))} m/s at ${Math.round((Math.atan2(vy, vx) * 180) / Math.PI)}°`],
    ["Range", `${numbers(Math.hypot(px - platform.x, py - platform.y))} m`],
    ["Existence", `${(100 * existence).toFixed(1)}%`],
    ["Age", `${age.toFixed(1)} s`],
    ["Last seen", `${numbers(Math.max(0, t - last_seen))} s ago`],
    ["Seen by", sensors.join(", ")],
    ...Object.entries(own).map(([key, value]) => [title(key), numbers(value) + (UNITS[key] ?? "")]),
  ];
}
