// Which part of the world the canvas shows. World y points up.

const MIN_SCALE = 1e-4; // pixels a metre
const MAX_SCALE = 1e4;
const MIN_REACH = 2; // metres to either side that the automatic zoom shows
const EMPTY_REACH = 30; // and that it shows with nothing to go by
const ZOOM_MEMORY = 4; // seconds for which it leaves room for something that has gone
const ZOOM_TIME = 0.4; // seconds in which it goes most of the way to a closer view
const DETECTIONS_SHOWN = 0.95; // the share of them that it keeps in view: a stray one must not shrink the rest
const RETURNS_SHOWN = 0.8;
export const PLATFORM = "platform";

export class Camera {
  x = 0;
  y = 0;
  scale = 10;
  width = 1;
  height = 1;
  target = PLATFORM; // what it follows: the platform, a track's id, or null
  automatic = true; // it chooses its own zoom
  #offset = [0, 0]; // metres from the target to the middle of the canvas
  #extents = []; // what recent frames needed: { t, spans }, with a [low, high] about the platform for each axis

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

  /** The point at that pixel stays where it is. */
  zoom(factor, left = this.width / 2, top = this.height / 2) {
    const before = this.toWorld(left, top);
    this.#setScale(this.scale * factor);
    const shift = this.toWorld(left, top).map((after, axis) => before[axis] - after);
    [this.x, this.y] = [this.x + shift[0], this.y + shift[1]];
    this.#offset = this.#offset.map((metres, axis) => metres + shift[axis]);
    this.automatic = false;
  }

  pan(right, down) {
    this.x -= right / this.scale;
    this.y += down / this.scale;
    this.follow(null);
  }

  follow(target) {
    [this.target, this.#offset] = [target, [0, 0]];
    this.automatic &&= target === PLATFORM;
  }

  reset() {
    this.follow(PLATFORM);
    this.automatic = true;
    this.forget();
  }

  /** After a jump in time, what was in view before is no guide. */
  forget() {
    this.#extents = [];
  }

  /** Moves with its target. */
  update(frame) {
    const row = frame.tracks.id.indexOf(this.target);
    const followed = row >= 0 ? { x: frame.tracks.px[row], y: frame.tracks.py[row] } : frame.platform;
    if (row < 0 && this.target !== PLATFORM) return;
    if (this.automatic) this.#frameContents(frame);
    [this.x, this.y] = [followed.x + this.#offset[0], followed.y + this.#offset[1]];
  }

  fit(frame) {
    const sets = [{ px: [frame.platform.x], py: [frame.platform.y] }, ...objects(frame), ...detections(frame)];
    const [[left, right], [bottom, top]] = ["px", "py"].map((axis) => {
      const values = sets.flatMap((set) => set[axis]);
      return [quantile(values, 0), quantile(values, 1)];
    });
    this.follow(null);
    [this.x, this.y] = [(left + right) / 2, (bottom + top) / 2];
    this.#setScale(0.88 * Math.min(this.width / (right - left + 5), this.height / (top - bottom + 5)));
  }

  #frameContents(frame) {
    const t = frame.t ?? 0;
    const last = this.#extents.at(-1)?.t;
    this.#extents = this.#extents.filter((extent) => extent.t <= t && extent.t > t - ZOOM_MEMORY);
    const share = this.#extents.length ? 1 - Math.exp(Math.min(last - t, 0) / ZOOM_TIME) : 1;
    if (this.#extents.at(-1)?.t === t) this.#extents.pop();
    this.#extents.push({ t, spans: [spanOf(frame, "px", frame.platform.x), spanOf(frame, "py", frame.platform.y)] });

    const fields = frame.sensors.flatMap(({ fov }) => fov ?? []);
    const allRound = fields.some((fov) => fov.half_angle > 2.5); // else the platform need not be in the middle
    const [x, y] = [0, 1].map((axis) => {
      const ends = this.#extents.flatMap(({ spans }) => spans[axis]);
      const [low, high] = [Math.min(...ends), Math.max(...ends)];
      this.#offset[axis] += share * ((allRound ? 0 : (low + high) / 2) - this.#offset[axis]);
      return Math.max(high - this.#offset[axis], this.#offset[axis] - low);
    });
    const least = x || y ? MIN_REACH : Math.max(0, ...fields.map((fov) => fov.max_range ?? 0)) || EMPTY_REACH;
    const wanted = 0.45 * Math.min(this.width / Math.max(x, least), this.height / Math.max(y, least));
    // It widens at once, so that nothing is off the canvas, and closes in gently.
    this.#setScale(Math.min(wanted, this.scale * (wanted / this.scale) ** share));
  }

  #setScale(scale) {
    this.scale = Math.min(MAX_SCALE, Math.max(MIN_SCALE, scale));
  }
}

function objects({ tracks, truth }) {
  const wanted = (values) => values.filter((_, row) => !truth.ignored[row]);
  return truth ? [tracks, { px: wanted(truth.px), py: wanted(truth.py) }] : [tracks];
}

const detections = (frame) => frame.sensors.map((sensor) => sensor.detections);

const quantile = (values, share) => Float64Array.from(values).sort()[Math.round(share * (values.length - 1))] ?? 0;

/** The least and the most that the canvas must show along one axis, counted from `origin`. */
function spanOf(frame, axis, origin) {
  const ends = (values, share) =>
    values.length ? [(1 - share) / 2, (1 + share) / 2].map((end) => quantile(values, end) - origin) : [];
  const sample = (values) => values.filter((_, n) => n % 16 === 0);
  const all = [
    ...objects(frame).flatMap((set) => ends(set[axis], 1)),
    ...detections(frame).flatMap((set) => ends(set[axis], DETECTIONS_SHOWN)),
    ...frame.sensors.flatMap(({ returns }) => (returns ? ends(sample(returns[axis]), RETURNS_SHOWN) : [])),
  ];
  return [Math.min(0, ...all), Math.max(0, ...all)];
}
