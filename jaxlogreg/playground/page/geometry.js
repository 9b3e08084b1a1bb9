// Small calculations on the points, for display only. A view is [[xLow, xHigh], [yLow, yHigh]].

const MARGIN = 0.04; // of the points' span
const LEAST_STEPS_ACROSS = 400; // a snapped point is within a pixel or so of the pointer
const TRUSTED_DIGITS = 15;
const COLLINEAR = 1e-12; // 1 − r², below which X and Y lie on one line
const OUTLIER_SPANS = [7, 1];

export function isInside(view, point) {
  return view.every(([low, high], axis) => point[axis] >= low && point[axis] <= high);
}

/** The nearest point inside the view that has round coordinates. */
export function snapped(view, point) {
  return view.map(([low, high], axis) => {
    const step = 10 ** Math.floor(Math.log10((high - low) / LEAST_STEPS_ACROSS));
    const steps = clamped(Math.round(point[axis] / step), [Math.ceil(low / step), Math.floor(high / step)]);
    return clamped(Number((steps * step).toPrecision(TRUSTED_DIGITS)), [low, high]);
  });
}

export const clamped = (value, [low, high]) => Math.min(high, Math.max(low, value));

/** The view that holds the points, with a margin. */
export function extent(points) {
  return [0, 1].map((axis) => {
    const values = points.map((point) => point[axis]);
    const [low, high] = [Math.min(...values), Math.max(...values)];
    const margin = high > low ? MARGIN * (high - low) : Math.max(1, MARGIN * Math.abs(low));
    return [low - margin, high + margin];
  });
}

/** The parameters whose zero line is where a least-squares plane through the labels crosses one half, if one does. */
export function leastSquares(points) {
  const [x, y, label] = [0, 1, 2];
  const average = (valueOf) => points.reduce((sum, point) => sum + valueOf(point), 0) / points.length;
  const mean = [x, y, label].map((axis) => average((point) => point[axis]));
  const covariance = (a, b) => average((point) => (point[a] - mean[a]) * (point[b] - mean[b]));
  const variances = covariance(x, x) * covariance(y, y);
  const determinant = variances - covariance(x, y) ** 2;
  if (determinant <= COLLINEAR * variances) return null;
  const xWeight = (covariance(x, label) * covariance(y, y) - covariance(y, label) * covariance(x, y)) / determinant;
  const yWeight = (covariance(y, label) * covariance(x, x) - covariance(x, label) * covariance(x, y)) / determinant;
  return [mean[label] - 0.5 - xWeight * mean[x] - yWeight * mean[y], xWeight, yWeight];
}

/** A class-1 point far out on its own side, and off to one hand, where it has most leverage. */
export function outlier({ points, view }) {
  function median(label, axis) {
    const values = points.filter((point) => point[2] === label).map((point) => point[axis]);
    return values.sort((a, b) => a - b)[Math.floor(values.length / 2)];
  }
  const position = view.map(([low, high], axis) => {
    const direction = Math.sign(median(1, axis) - median(0, axis)) || 1;
    return median(1, axis) + direction * OUTLIER_SPANS[axis] * (high - low);
  });
  return [...position, 1];
}
