// The colours that the map, the legend and the strip share.

export const COLOURS = {
  ground: "#0b1017",
  grid: "#141c27",
  gridText: "#5d6d82",
  platform: "#f1f5f9",
  ellipse: "#8fa0b5",
  selected: "#ffffff",
  truth: "#f0abfc",
  still: "#b8c7d9",
  errors: "#a673b3",
  fine: "#24504d",
  outage: "#ef4444",
  problem: "#d9a520",
};
const CLASSES = new Map([
  ["car", "#5eead4"],
  ["van", "#a5b4fc"],
  ["truck", "#fde047"],
  ["trailer", "#d6b98c"],
  ["bus", "#fdba74"],
  ["motorcycle", "#c084fc"],
  ["cyclist", "#a3e635"],
  ["pedestrian", "#fb7185"],
  ["boat", "#34d399"],
  ["unknown", "#dbe4ef"],
]);
const SENSORS = ["#4cc2ff", "#ffa94d", "#818cf8", "#86efac", "#f472b6", "#d6b98c"];

const spreadHue = (index) => `hsl(${(index * 137.5) % 360} 75% 68%)`;

export const sensorColour = (index) => SENSORS[index] ?? spreadHue(index);

export const classColours = (names) => names.map((name, index) => CLASSES.get(name) ?? spreadHue(index));
