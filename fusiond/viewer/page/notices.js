// The state in the header, its cause on the map, and the notices between them.

import { element, fromTemplate, resize, setProse, setText } from "./dom.js";

const STATES = {
  live: ["Live"],
  file: ["File"],
  idle: ["Waiting", "No detections yet.", "No sensor's message has been fused."],
  stale: ["Stale", "Nothing is being fused.", "These are the last known tracks."],
  "no-daemon": ["Disconnected", "No word from the daemon.", "The page resumes when `fusiond run` answers."],
  "no-viewer": ["Disconnected", "No word from the viewer.", "The page resumes when `fusiond view` answers."],
};

let closed = new Set();
let shown = ["no-viewer"];

// A notice stays closed while its figures change, and opens again if its cause returns.
const kindOf = ({ title, text }) => `${title} ${text}`.replace(/[\d.,]+/g, "");

/** `frame` is left out when there is none to believe. */
export function showState(state, frame) {
  shown = [state, frame];
  const [word, title, text] = STATES[state];
  const grave = state === "stale" || state.startsWith("no-");
  const current = state.startsWith("no-") ? null : frame;
  const problems = [
    ...(current?.problems ?? []).map((problem) => ({ title: "Problem:", text: problem })),
    ...(current?.truth?.problem ? [{ title: "No truth here.", text: current.truth.problem }] : []),
    ...(current?.file?.problem ? [{ title: "The file is shown only in part.", text: current.file.problem }] : []),
  ];
  const count = problems.length + (current?.sensors.filter(({ verdict }) => verdict !== "fine").length ?? 0);
  document.body.dataset.state = state;
  document.body.dataset.health = grave ? "bad" : title || count ? "doubtful" : "good";
  setText(element("state"), word);
  element("problems").hidden = !count;
  setText(element("problems"), `${count} problem${count === 1 ? "" : "s"}`);
  element("cause").hidden = !title;
  setText(element("cause").children[0], title ?? "");
  setProse(element("cause").children[1], text ?? "");
  showNotices(problems);
}

function showNotices(notices) {
  closed = new Set(notices.map(kindOf).filter((kind) => closed.has(kind)));
  const open = notices.filter((notice) => !closed.has(kindOf(notice)));
  resize(element("notices"), open.length, () => fromTemplate("notice")).forEach((item, n) => {
    setText(item.querySelector("strong"), open[n].title);
    setProse(item.querySelector("span"), open[n].text);
    item.querySelector("button").onclick = () => (closed.add(kindOf(open[n])), showState(...shown));
  });
}

element("problems").onclick = () => {
  closed.clear();
  showState(...shown);
  document.querySelector(".verdict:not([data-verdict=fine])")?.scrollIntoView({ block: "nearest" });
};
