// Small calculations on the points, for display only. All training is done by the server.

/** The parameters whose zero line is where a least-squares plane through the labels crosses one half. */
export function leastSquares(points) {
  const mean = [0, 1, 2].map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length);
  const moment = (a, b) => points.reduce((sum, point) => sum + (point[a] - mean[a]) * (point[b] - mean[b]), 0);
  const determinant = moment(0, 0) * moment(1, 1) - moment(0, 1) ** 2;
  const w1 = (moment(0, 2) * moment(1, 1) - moment(1, 2) * moment(0, 1)) / determinant;
  const w2 = (moment(1, 2) * moment(0, 0) - moment(0, 2) * moment(0, 1)) / determinant;
  return [mean[2] - 0.5 - w1 * mean[0] - w2 * mean[1], w1, w2];
}

/** The ranges of X and Y that hold the points, with a margin. */
export function extent(points) {
  return [0, 1].map((axis) => {
    const values = points.map((point) => point[axis]);
    const [low, high] = [Math.min(...values), Math.max(...values)];
    const margin = 0.04 * (high - low) || 1;
    return [low - margin, high + margin];
  });
}

/** A class-1 point far out on its own side, and off to one hand, where it has most leverage. */
export function outlier(points, view) {
  const centre = (label, axis) => {
    const members = points.filter((point) => point[2] === label).map((point) => point[axis]).sort((a, b) => a - b);
    return members[members.length >> 1];
  };
  const far = (axis, spans) => centre(1, axis) + Math.sign(centre(1, axis) - centre(0, axis)) * spans * (view[axis][1] - view[axis][0]);
  return [far(0, 7), far(1, 1), 1];
}
