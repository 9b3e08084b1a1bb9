// The small charts. Each returns a caption that tells of whatever it could not show in its true place.

import { Chart } from "./chart.js";
import { clamped } from "./geometry.js";
import { CLASS_LOOKS, PROBE_LOOK, runLook } from "./looks.js";
import { logit, sigmoid } from "./model.js";
import { counted, rounded } from "./numbers.js";
import { probeOf } from "./probe.js";
import { followedParams } from "./state.js";

const CALM_RATIO = 3; // a run that rises to more than this many times the lowest value may leave the chart
const MARGIN = 0.05; // of the range
const LEAST_MARGIN = 1e-3;
const FAR_ABOVE = 20; // heights of the chart: a dashed line to anywhere further is slow to draw
const LEAST_Z_LIMIT = 6; // beyond it, the logistic curve is flat
const ROOM_BEYOND_PROBE = 1.15;
const CURVE_SEGMENTS = 200;
const LOGISTIC_LOOK = { colour: "#111827", width: 1.8 };
const GUIDE_LOOK = { colour: PROBE_LOOK.colour, dashes: [3, 3] };
const RADII = { head: 3, point: 2.4, probe: 6 };

/** The followed run is always shown whole. Another that goes wild must not flatten it. */
function rangeOf(curves, followed) {
  const values = curves.flat();
  if (!values.length) return [0, 1];
  const low = Math.min(...values);
  const calmHigh = Math.min(Math.max(...values), Math.max(1, CALM_RATIO * low));
  const high = Math.max(calmHigh, ...curves[followed]);
  const margin = Math.max(MARGIN * (high - low), LEAST_MARGIN * Math.max(1, high));
  return [low - margin, high + margin];
}

/** `measure` is "loss" or "accuracy". */
export function drawCurves(canvas, { result, followed, epoch }, measure) {
  const runs = result?.runs ?? [];
  const epochs = result?.settings.epochs ?? 1;
  const curves = runs.map((run) => run.frames.map((frame) => frame[measure]));
  const [low, high] = rangeOf(curves, followed);
  const chart = new Chart(canvas, [[0, Math.max(2, epochs)], [low, high]]);
  const ceiling = high + FAR_ABOVE * (high - low);
  const remarks = [];
  curves.forEach((curve, index) => {
    const look = runLook(index, index === followed);
    const points = curve.slice(0, epoch).map((value, at) => [at + 1, Math.min(value, ceiling)]);
    chart.line(points, look);
    if (points.length) chart.mark(points.at(-1), look, RADII.head);
    const [name, peak] = [`Rate ${runs[index].rate}`, Math.max(...curve)];
    if (peak > high) remarks.push(`↑ ${name} goes off the chart, up to ${rounded(peak)}. Follow it to see it.`);
    if (curve.length < epochs) remarks.push(`${name} overflows in epoch ${curve.length + 1}, and has no curve from there.`);
  });
  return remarks.join(" ");
}

/** The points are those that the model was trained on. */
export function drawLogistic(canvas, state) {
  const params = followedParams(state);
  const probe = params && probeOf(state.data.view, state.form);
  const probeZ = probe ? logit(params, probe) : 0;
  const zLimit = Math.max(LEAST_Z_LIMIT, ROOM_BEYOND_PROBE * Math.abs(probeZ));
  const chart = new Chart(canvas, [[-zLimit, zLimit], [-MARGIN, 1 + MARGIN]]);
  const along = Array.from({ length: CURVE_SEGMENTS + 1 }, (_, index) => ((2 * index) / CURVE_SEGMENTS - 1) * zLimit);
  chart.line(along.map((z) => [z, sigmoid(z)]), LOGISTIC_LOOK);
  if (!params) return "";

  let beyond = 0;
  for (const point of state.result.data.points) {
    const [z, label] = [logit(params, point), point[2]];
    if (Math.abs(z) > zLimit) beyond++;
    chart.mark([clamped(z, [-zLimit, zLimit]), label], CLASS_LOOKS[label], RADII.point);
  }
  if (probe) {
    const h = sigmoid(probeZ);
    chart.line([[probeZ, -MARGIN], [probeZ, h], [-zLimit, h]], GUIDE_LOOK);
    chart.mark([probeZ, h], PROBE_LOOK, RADII.probe);
  }
  return beyond ? `Drawn at the edges: ${counted(beyond, "point")} with z beyond ±${rounded(zLimit)}.` : "";
}
