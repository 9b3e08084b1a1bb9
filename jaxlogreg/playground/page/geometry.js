// Small calculations on the points, for display only. A view is [[xLow, xHigh], [yLow, yHigh]].

const MARGIN = 0.04; // of the points' span
const LEAST_STEPS_ACROSS = 400; // a snapped point is within a pixel or so of the pointer
const TRUSTED_DIGITS = 15;
const COLLINEAR = 1e-12; // 1 − r², below which X and Y lie on one line
const OUTLIER_SPANS = { far: 7, near: 1 }; // along the axis that tells the classes apart better, and along the other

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

/**
 * A class-1 point far out on its own side, and off to one hand, where it has most leverage.
 * A fit finds that side: if X and Y are correlated, the class with the larger X may be the one that X counts against.
 */
export function outlier({ points, view }) {
  const inView = points.filter((point) => isInside(view, point)); // an earlier outlier has bent the fit
  function median(label, axis) {
    const values = inView.filter((point) => point[2] === label).map((point) => point[axis]);
    return values.sort((a, b) => a - b)[Math.floor(values.length / 2)];
  }
  const spans = view.map(([low, high]) => high - low);
  const weights = leastSquares(inView)?.slice(1);
  const effects = spans.map((span, axis) => (weights ? weights[axis] * span : (median(1, axis) - median(0, axis)) / span));
  const stronger = Number(Math.abs(effects[1]) > Math.abs(effects[0]));
  const position = spans.map((span, axis) => {
    const distance = span * (axis === stronger ? OUTLIER_SPANS.far : OUTLIER_SPANS.near);
    return median(1, axis) + (Math.sign(effects[axis]) || 1) * distance;
  });
  return [...position, 1];
}
