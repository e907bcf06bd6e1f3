// Which part of the world the canvas shows, and the gestures that change it. World y points up.

const MIN_SCALE = 1e-4; // pixels a metre
const MAX_SCALE = 1e4;
const CLICK_SLOP = 4; // pixels that a click may wander

export class Camera {
  x = 0;
  y = 0;
  scale = 10;
  width = 1;
  height = 1;
  following = true;
  reach = 10; // metres around the platform that stay in view; null once the user has chosen a zoom

  screenX(x) {
    return this.width / 2 + (x - this.x) * this.scale;
  }

  screenY(y) {
    return this.height / 2 - (y - this.y) * this.scale;
  }

  toWorld(left, top) {
    return [this.x + (left - this.width / 2) / this.scale, this.y - (top - this.height / 2) / this.scale];
  }

  /** A round number of metres that spans 60 to 150 pixels. */
  get gridStep() {
    const decade = 10 ** Math.floor(Math.log10(150 / this.scale));
    return decade * ([5, 2].find((digit) => digit * decade * this.scale <= 150) ?? 1);
  }

  zoom(factor, left = this.width / 2, top = this.height / 2) {
    const [x, y] = this.toWorld(left, top);
    const before = this.scale;
    this.scale = Math.min(MAX_SCALE, Math.max(MIN_SCALE, before * factor));
    this.reach = null;
    if (this.following) return;
    this.x = x + ((this.x - x) * before) / this.scale;
    this.y = y + ((this.y - y) * before) / this.scale;
  }

  pan(right, down) {
    this.x -= right / this.scale;
    this.y += down / this.scale;
    this.following = false;
  }

  follow(platform, tracks) {
    if (!this.following) return;
    ({ x: this.x, y: this.y } = platform);
    if (this.reach === null) return;
    tracks.px.forEach((x, n) => {
      this.reach = Math.max(this.reach, Math.abs(x - this.x), Math.abs(tracks.py[n] - this.y));
    });
    this.scale = Math.max(MIN_SCALE, (0.46 * Math.min(this.width, this.height)) / this.reach);
  }

  fit(platform, tracks) {
    const span = (values, own) => values.reduce(([a, b], v) => [Math.min(a, v), Math.max(b, v)], [own, own]);
    const [left, right] = span(tracks.px, platform.x);
    const [bottom, top] = span(tracks.py, platform.y);
    [this.x, this.y, this.following] = [(left + right) / 2, (bottom + top) / 2, false];
    this.zoom((0.85 * Math.min(this.width / (right - left + 5), this.height / (top - bottom + 5))) / this.scale);
  }

  /** Drag pans, the wheel and a pinch zoom, and a click is passed on. */
  attach(canvas, onChange, onClick) {
    const pointers = new Map();
    let travelled = 0;
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      pointers.set(event.pointerId, [event.offsetX, event.offsetY]);
      travelled = 0;
    });
    canvas.addEventListener("pointermove", ({ pointerId, offsetX: left, offsetY: top }) => {
      if (!pointers.has(pointerId)) return;
      const [fromLeft, fromTop] = pointers.get(pointerId);
      const other = [...pointers].find(([id]) => id !== pointerId)?.[1];
      pointers.set(pointerId, [left, top]);
      travelled += Math.hypot(left - fromLeft, top - fromTop);
      if (other) {
        const gap = (x, y) => Math.hypot(x - other[0], y - other[1]) + 1;
        this.zoom(gap(left, top) / gap(fromLeft, fromTop), ...other);
      } else if (travelled > CLICK_SLOP) {
        this.pan(left - fromLeft, top - fromTop);
      }
      onChange();
    });
    canvas.addEventListener("pointerup", (event) => {
      if (pointers.delete(event.pointerId) && travelled <= CLICK_SLOP) onClick(event.offsetX, event.offsetY);
    });
    canvas.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY / 500), event.offsetX, event.offsetY);
      onChange();
    });
  }
}
