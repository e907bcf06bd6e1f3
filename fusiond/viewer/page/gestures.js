// The mouse and fingers on the map.

const CLICK_SLOP = 6; // pixels that a click may wander
const LINE_PIXELS = 33; // for a wheel that counts in lines

/** Drag pans, the wheel and a pinch zoom, and a click is passed on. */
export function attachGestures(canvas, camera, onChange, onClick) {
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
      camera.zoom(gap(left, top) / gap(fromLeft, fromTop), ...other);
    } else if (travelled > CLICK_SLOP) {
      camera.pan(left - fromLeft, top - fromTop);
    }
    onChange();
  });
  canvas.addEventListener("pointerup", (event) => {
    if (pointers.delete(event.pointerId) && travelled <= CLICK_SLOP) onClick(event.offsetX, event.offsetY);
  });
  canvas.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : LINE_PIXELS);
    camera.zoom(Math.exp(-pixels / 500), event.offsetX, event.offsetY);
    onChange();
  });
}
