// Pause, seek and speed, for files. Positions are seconds from the file's start.

import { element, keepSharp, setText } from "./dom.js";
import { drawStrip } from "./strip.js";

const STRIP_MS = 500; // between fetches of the strip while the file is still being tracked

export class Player {
  position = 0;
  jumped = true; // so that the trails must be fetched anew
  strip = null;
  #stripDue = 0;
  playing = true;
  #dragging = false;
  #file = null;
  #clock = performance.now();

  constructor() {
    element("play").onclick = () => this.toggle();
    element("seek").oninput = ({ target }) => this.seek(target.valueAsNumber);
    element("seek").onpointerdown = () => (this.#dragging = true);
    for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (this.#dragging = false));
    keepSharp(element("strip"), () => this.strip && drawStrip(element("strip"), this.strip));
  }

  reconnect() {
    [this.jumped, this.#stripDue] = [true, 0];
  }

  wantsStrip() {
    return performance.now() >= this.#stripDue;
  }

  /** Takes what the server says of the file: null for a live daemon. */
  describe(file) {
    this.#file = file;
    if (!file) this.strip = null;
    element("player").hidden = !file;
    element("seek").max = file?.duration ?? 0;
    if (file && !file.loading && this.#stripDue < Infinity) this.#stripDue = 0;
    if (!file?.strip) return;
    this.strip = file.strip;
    this.#stripDue = file.loading ? performance.now() + STRIP_MS : Infinity;
    drawStrip(element("strip"), this.strip);
  }

  toggle() {
    if (!this.playing && this.position >= this.#file?.duration) this.seek(0);
    this.playing = !this.playing;
  }

  seek(position) {
    this.position = Math.max(0, Math.min(position, this.#file?.duration ?? 0));
    this.jumped = true;
  }

  advance() {
    const now = performance.now();
    const elapsed = Math.min(now - this.#clock, 500) / 1000; // a hidden tab resumes where it was
    this.#clock = now;
    if (!this.#file) return;
    const { duration, loading } = this.#file;
    if (this.playing && !this.#dragging) {
      this.position = Math.min(duration, this.position + elapsed * element("speed").value);
      this.playing = loading || this.position < duration;
    }
    element("seek").value = this.position;
    setText(element("play"), this.playing ? "Pause" : "Play");
    setText(element("position"), `${this.position.toFixed(2)} / ${duration.toFixed(2)} s${loading ? " so far" : ""}`);
  }
}
