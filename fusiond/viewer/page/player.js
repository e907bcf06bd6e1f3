// Pause, seek and speed, for files. Positions are seconds from the file's start.

const element = (id) => document.getElementById(id);

export class Player {
  position = 0;
  jumped = true; // so that the trails must be fetched anew
  #playing = true;
  #dragging = false;
  #file = null;
  #clock = performance.now();

  constructor() {
    element("play").onclick = () => this.toggle();
    element("seek").oninput = ({ target }) => this.seek(target.valueAsNumber);
    element("seek").onpointerdown = () => (this.#dragging = true);
    for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => (this.#dragging = false));
  }

  /** Takes what the server says of the file: null for a live daemon. */
  describe(file) {
    this.#file = file;
    element("player").hidden = !file;
    element("seek").max = file?.duration ?? 0;
  }

  toggle() {
    if (!this.#playing && this.position >= this.#file?.duration) this.seek(0);
    this.#playing = !this.#playing;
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
    if (this.#playing && !this.#dragging) {
      this.position = Math.min(duration, this.position + elapsed * element("speed").value);
      this.#playing = loading || this.position < duration;
    }
    element("seek").value = this.position;
    const text = `${this.position.toFixed(2)} / ${duration.toFixed(2)} s${loading ? " so far" : ""}`;
    for (const [id, label] of [["play", this.#playing ? "Pause" : "Play"], ["position", text]]) {
      if (element(id).textContent !== label) element(id).textContent = label;
    }
  }
}
