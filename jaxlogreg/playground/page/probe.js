// The probe: the point whose class the model predicts.

import { isInside, snapped } from "./geometry.js";
import { followedParams } from "./state.js";

/** The probe's [x, y], or null if what is typed is not a point on the chart. */
export function probeOf(view, { probe_x, probe_y }) {
  const probe = [probe_x, probe_y].map(parseFloat);
  return isInside(view, probe) ? probe : null;
}

export const probeFields = ([x, y]) => ({ probe_x: String(x), probe_y: String(y) });

/** The fields that move the probe to the middle of a view, unless it is already inside. */
export function probeWithin(view, form) {
  const middle = view.map(([low, high]) => (low + high) / 2);
  return probeOf(view, form) ? {} : probeFields(snapped(view, middle));
}

/** Why the probe has no answer, or null if it has one. */
export function obstacleToPrediction(state) {
  const { data, form, result } = state;
  if (!result) return "There is no model yet. Press Train.";
  if (!probeOf(data.view, form)) {
    const [lowest, highest] = [0, 1].map((end) => snapped(data.view, data.view.map((range) => range[end])));
    return `The probe needs an X from ${lowest[0]} to ${highest[0]} and a Y from ${lowest[1]} to ${highest[1]}.`;
  }
  return followedParams(state) ? null : "This rate has overflowed. Follow a smaller one.";
}
