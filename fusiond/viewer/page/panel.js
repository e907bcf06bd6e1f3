// The text around the map: the header's figures, the legend, the sensors and the selected track.

import { classColours, COLOURS, sensorColour } from "./colours.js";
import { element, fromTemplate, resize, setProse, setText } from "./dom.js";
import { isStill } from "./map.js";
import { OUTAGE, PROBLEM } from "./strip.js";

const UNITS = { turn_rate: " rad/s", ax: " m/s²", ay: " m/s²" };

export function showFrame(frame, selected, strip) {
  const count = frame.tracks.id.length;
  setText(element("source"), frame.source);
  setText(element("count"), `${count}`);
  setText(element("count-unit"), count === 1 ? "track" : "tracks");
  setText(element("clock"), frame.t === null ? "–" : `${frame.t.toFixed(2)} s`);
  element("truth-layer").hidden = !frame.truth;
  showLegend(frame, strip);
  showSensors(frame.sensors);
  showTrack(frame.selected?.id === selected ? frame.selected : null, selected, frame);
}

function showLegend({ tracks, class_names: names, sensors, truth }, strip) {
  const [colours, present] = [classColours(names), new Set(tracks.class)];
  const entries = [
    ...names.map((name, n) => present.has(n) && [name, colours[n], "box"]),
    tracks.id.some((_, row) => isStill(tracks, row)) && ["still", COLOURS.still, "still"],
    truth && ["truth", COLOURS.truth, "truth"],
    ...sensors.map(({ name, kind }, n) => kind !== "pose" && [name, sensorColour(n), "dot"]),
    strip?.condition.includes(OUTAGE) && ["outage", COLOURS.outage, "band"],
    strip?.condition.includes(PROBLEM) && ["problem", COLOURS.problem, "band"],
    strip?.errors.some(Boolean) && ["errors", COLOURS.errors, "band"],
  ].filter(Boolean);
  resize(element("legend"), entries.length, () => fromTemplate("legend-entry")).forEach((item, n) => {
    const [[swatch, label], [name, colour, mark]] = [item.children, entries[n]];
    [swatch.style.color, swatch.dataset.mark] = [colour, mark];
    setText(label, name);
  });
}

function showSensors(sensors) {
  resize(element("sensors"), sensors.length, () => fromTemplate("sensor")).forEach((item, n) => {
    const { name, kind, verdict, advice, summary } = sensors[n];
    const [swatch, title, badge, figures, remedy] = item.children;
    swatch.style.color = kind === "pose" ? "transparent" : sensorColour(n);
    title.title = name;
    badge.dataset.verdict = verdict;
    setText(title, name);
    setText(badge, verdict);
    setText(figures, summary.replace(/(?<!·) /g, "\u00a0")); // lines break only between figures
    setProse(remedy, advice);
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

function describeTrack(track, { t, platform }) {
  const { id, px, py, pz, vx, vy, cov, existence, age, last_seen, sensors, ...rest } = track;
  const { length, width, height, yaw, class: kind, class_probability, moving, labels, lat, lon, ...own } = rest;
  const numbers = (...values) => values.flat().map((value) => Number(value).toFixed(2)).join(", ");
  const deviations = (...at) => numbers(at.map((n) => Math.sqrt(cov[5 * n])));
  const degrees = (angle) => `${Math.round((angle * 180) / Math.PI)}°`;
  const percent = (share) => `${Math.round(100 * share)}%`;
  const title = (key) => key[0].toUpperCase() + key.slice(1).replaceAll("_", " ");
  return [
    ["Class", kind === "unknown" ? kind : `${kind}, ${percent(class_probability)}`],
    ["Speed", `${numbers(Math.hypot(vx, vy))} m/s at ${degrees(Math.atan2(vy, vx))}`],
    ["Range", `${numbers(Math.hypot(px - platform.x, py - platform.y))} m`],
    ["Box", `${[length, width, height].map((size) => size.toFixed(1)).join(" × ")} m at ${degrees(yaw)}`],
    ["Position", `${numbers(px, py)} m`],
    ["  deviation", `${deviations(0, 1)} m`],
    ["  z", `${numbers(pz)} m`],
    ...(Number.isFinite(lat) ? [["Lat, lon", `${lat.toFixed(6)}, ${lon.toFixed(6)}`]] : []),
    ["Velocity", `${numbers(vx, vy)} m/s`],
    ["  deviation", `${deviations(2, 3)} m/s`],
    ["Moving", percent(moving)],
    ["Existence", `${(100 * existence).toFixed(1)}%`],
    ["Age", `${age.toFixed(1)} s`],
    ["Last seen", `${numbers(Math.max(0, t - last_seen))} s ago`],
    ["Seen by", sensors.join(", ")],
    ...Object.entries(labels ?? {}).map(([sensor, label]) => ["Label", `${label} (${sensor})`]),
    ...Object.entries(own).map(([key, value]) => [title(key), numbers(value) + (UNITS[key] ?? "")]),
  ];
}
