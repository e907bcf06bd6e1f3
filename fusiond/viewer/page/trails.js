// Where each track has been lately.

const POINTS = 16;

export class Trails {
  paths = new Map(); // id -> [x, y, x, y, ...], oldest first
  #epoch = null;
  #t = -Infinity;

  /** Takes in a picture, of which one in every `step` seconds is kept. */
  add({ epoch, t, tracks }, step) {
    if (epoch !== this.#epoch || t < this.#t || t > this.#t + POINTS * step) this.clear();
    if (t < this.#t + step) return;
    [this.#epoch, this.#t] = [epoch, t];
    const extended = (id, n) => [...(this.paths.get(id) ?? []).slice(2 - 2 * POINTS), tracks.px[n], tracks.py[n]];
    this.paths = new Map(tracks.id.map((id, n) => [id, extended(id, n)]));
  }

  clear() {
    this.paths = new Map();
    this.#t = -Infinity;
  }
}
