// Colours, dashes and shapes. Colour is never the only cue.

export const CLASS_LOOKS = [
  { colour: "#0072b2", shade: [0, 114, 178], shape: "circle", symbol: "●" },
  { colour: "#b86e00", shade: [230, 159, 0], shape: "triangle", symbol: "▲" },
];
export const PROBE_LOOK = { colour: "#dc2626", shape: "circle", symbol: "⬤" };
export const LEAST_SQUARES_LOOK = { colour: "#6b7280", width: 2.5, dashes: [14, 6], symbol: "— —" };

const RUN_LOOKS = [
  { colour: "#009e73", dashes: [6, 3] },
  { colour: "#111827", dashes: [] },
  { colour: "#b4508a", dashes: [2, 3] },
  { colour: "#0072b2", dashes: [10, 3, 2, 3] },
  { colour: "#d55e00", dashes: [12, 5] },
  { colour: "#56b4e9", dashes: [4, 6] },
];

export const runLook = (index, isFollowed) => ({ ...RUN_LOOKS[index], width: isFollowed ? 2.6 : 1.6 });
