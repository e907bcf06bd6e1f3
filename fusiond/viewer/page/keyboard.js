// Decides whether a key is the page's or the focused control's.

/** `actions` holds a function of the event for each key, with letters in lower case. */
export function attachKeys(actions, onChange) {
  // A control that was clicked keeps the focus, but only one reached by Tab is meant to take keys.
  let tabbed = false;
  addEventListener("pointerdown", () => (tabbed = false));
  addEventListener("keydown", (event) => {
    const { target } = event;
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    tabbed ||= key === "Tab";
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (target.id === "find") {
      if (key !== "Escape" && key !== "Enter") return;
      target.blur();
    }
    if (!Object.hasOwn(actions, key) || (tabbed && takes(target, key))) return;
    event.preventDefault();
    if (key === " ") target.blur(); // or Firefox would press the button when the key is released
    actions[key](event);
    onChange();
  });
}

function takes(control, key) {
  if (key === " ") return control.matches("select, button, [type=checkbox]");
  return control.matches("select") && (key === "ArrowUp" || key === "ArrowDown");
}
