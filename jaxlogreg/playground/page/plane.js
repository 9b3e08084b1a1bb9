// The main chart: the points, each run's boundary, the followed run's probabilities, and the probe.

import { Chart } from "./chart.js";
import { distinctPoints, SQUARE } from "./data.js";
import { leastSquares } from "./geometry.js";
import { CLASS_LOOKS, LEAST_SQUARES_LOOK, PROBE_LOOK, runLook } from "./looks.js";
import { probability } from "./model.js";
import { probeOf } from "./probe.js";
import { followedParams, shownFrames, staleness } from "./state.js";

const SHADE_CELLS = 96; // along each side
const SHADE_OPACITY = 150; // out of 255, for each unit of probability away from one half
const STALE_OPACITY = 0.3;
const CROWD = 1500; // more points than these are drawn smaller
const RADII = { point: 3.4, crowdedPoint: 2.2, probe: 8 };

/** Returns the chart, which can turn the pointer's position into a point. */
export function drawPlane(canvas, state) {
  const { data, form, followed } = state;
  const { view, names } = data ?? SQUARE;
  const chart = new Chart(canvas, view, names);
  if (!data) return chart;

  const isStale = Boolean(staleness(state));
  const params = followedParams(state);
  if (params && !isStale) shade(chart, params);
  const radius = data.points.length > CROWD ? RADII.crowdedPoint : RADII.point;
  for (const { point, isShared } of distinctPoints(data.points)) {
    const label = point[2];
    const aside = isShared ? (label ? radius : -radius) : 0; // or one class would hide the other
    chart.mark(point, CLASS_LOOKS[label], radius, aside);
  }

  const straightFit = form.least_squares && leastSquares(data.points);
  if (straightFit) drawBoundary(chart, straightFit, LEAST_SQUARES_LOOK);
  chart.pen.globalAlpha = isStale ? STALE_OPACITY : 1;
  shownFrames(state).forEach((frame, index) => {
    if (frame) drawBoundary(chart, frame.params, runLook(index, index === followed));
  });
  chart.pen.globalAlpha = 1;

  const probe = probeOf(view, form);
  if (probe) chart.mark(probe, PROBE_LOOK, RADII.probe);
  return chart;
}

/** The line where the logit is zero, drawn between the two sides that it meets more squarely. */
function drawBoundary(chart, [bias, xWeight, yWeight], look) {
  const [xRange, yRange] = chart.view;
  const span = ([low, high]) => high - low;
  const isFlat = Math.abs(yWeight * span(yRange)) > Math.abs(xWeight * span(xRange));
  const ends = isFlat
    ? xRange.map((x) => [x, -(bias + xWeight * x) / yWeight])
    : yRange.map((y) => [-(bias + yWeight * y) / xWeight, y]);
  chart.line(ends, look);
}

/** A small image of the probabilities, which the canvas smooths as it stretches it. */
function shade(chart, params) {
  const { left, top, width, height } = chart.box;
  const image = new ImageData(SHADE_CELLS, SHADE_CELLS);
  const middleOf = (cell) => (cell + 0.5) / SHADE_CELLS;
  for (let row = 0; row < SHADE_CELLS; row++) {
    for (let column = 0; column < SHADE_CELLS; column++) {
      const h = probability(params, chart.toData([left + middleOf(column) * width, top + middleOf(row) * height]));
      const rgba = [...CLASS_LOOKS[Number(h >= 0.5)].shade, SHADE_OPACITY * Math.abs(h - 0.5)];
      image.data.set(rgba, rgba.length * (row * SHADE_CELLS + column));
    }
  }
  const small = new OffscreenCanvas(SHADE_CELLS, SHADE_CELLS);
  small.getContext("2d").putImageData(image, 0, 0);
  chart.pen.drawImage(small, left, top, width, height);
}
