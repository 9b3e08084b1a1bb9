// Drawing. Nothing here changes the state.

export const CLASS_COLOURS = ["#0072b2", "#b86e00"];
export const PROBE_COLOUR = "#dc2626";
export const LEAST_SQUARES_COLOUR = "#6b7280";
const SHADES = [[0, 114, 178], [230, 159, 0]];
const RUN_COLOURS = ["#009e73", "#111827", "#b4508a", "#0072b2", "#d55e00", "#56b4e9"];
const RUN_DASHES = [[6, 3], [], [2, 3], [10, 3, 2, 3], [12, 5], [4, 6]];

export const sigmoid = (z) => 1 / (1 + Math.exp(-z));
export const logit = ([b, w1, w2], [x, y]) => b + w1 * x + w2 * y;
export const rounded = (value, digits = 3) => String(Number(value.toPrecision(digits)));

function sharpContext(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return pen;
}

function ticks([low, high]) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= (high - low) / 6);
  const first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: 8 }, (_, index) => (first + index) * step).filter((tick) => tick <= high + step / 1e6);
}

/** Axes on a canvas, with the means to draw in the data's own units. */
class Chart {
  constructor(canvas, xRange, yRange, names = ["", ""]) {
    const pen = (this.pen = sharpContext(canvas));
    const [left, top] = [names[1] ? 56 : 40, 8];
    const [right, bottom] = [canvas.clientWidth - 14, canvas.clientHeight - (names[0] ? 38 : 20)];
    const scale = ([from, to], [start, end]) => (value) => start + ((value - from) / (to - from)) * (end - start);
    this.box = [left, top, right - left, bottom - top];
    [this.x, this.y] = [scale(xRange, [left, right]), scale(yRange, [bottom, top])];
    this.toData = (x, y) => [scale([left, right], xRange)(x), scale([bottom, top], yRange)(y)];
    [this.xRange, this.yRange] = [xRange, yRange];

    Object.assign(pen, { font: "11px system-ui, sans-serif", fillStyle: "#4b5563", textAlign: "center" });
    for (const tick of ticks(xRange)) {
      this.line([[tick, yRange[0]], [tick, yRange[1]]], "#e5e7eb");
      pen.fillText(rounded(tick, 6), this.x(tick), bottom + 14);
    }
    pen.fillText(names[0], (left + right) / 2, bottom + 32);
    pen.save();
    pen.rotate(-Math.PI / 2);
    pen.fillText(names[1], -(top + bottom) / 2, 12);
    pen.restore();
    pen.textAlign = "right";
    for (const tick of ticks(yRange)) {
      this.line([[xRange[0], tick], [xRange[1], tick]], "#e5e7eb");
      pen.fillText(rounded(tick, 6), left - 5, this.y(tick) + 4);
    }
    pen.beginPath();
    pen.rect(left - 3, top - 5, right - left + 6, bottom - top + 10);
    pen.clip();
  }

  line(points, colour, width = 1, dashes = []) {
    const pen = Object.assign(this.pen, { strokeStyle: colour, lineWidth: width });
    pen.setLineDash(dashes);
    pen.beginPath();
    for (const [x, y] of points) pen.lineTo(this.x(x), this.y(y));
    pen.stroke();
  }

  /** The line where the logit is zero. */
  boundary([b, w1, w2], ...look) {
    const ends = Math.abs(w2 * (this.yRange[1] - this.yRange[0])) > Math.abs(w1 * (this.xRange[1] - this.xRange[0]))
      ? this.xRange.map((x) => [x, -(b + w1 * x) / w2])
      : this.yRange.map((y) => [-(b + w2 * y) / w1, y]);
    this.line(ends, ...look);
  }

  /** Class 1 is a triangle, so that colour is not the only cue. */
  mark([x, y, label], colour = CLASS_COLOURS[label], radius = 3.4) {
    const pen = Object.assign(this.pen, { fillStyle: colour, strokeStyle: "#fff", lineWidth: radius / 4 });
    const [across, down] = [this.x(x), this.y(y)];
    pen.setLineDash([]);
    pen.beginPath();
    if (label === 1) for (const [dx, dy] of [[0, -1.35], [1.25, 0.9], [-1.25, 0.9]]) pen.lineTo(across + dx * radius, down + dy * radius);
    else pen.arc(across, down, radius, 0, 2 * Math.PI);
    pen.closePath();
    pen.fill();
    pen.stroke();
  }

  shade(params) {
    const size = 96;
    const image = new ImageData(size, size);
    const [left, top, width, height] = this.box;
    for (let pixel = 0; pixel < size * size; pixel++) {
      const at = this.toData(left + (((pixel % size) + 0.5) / size) * width, top + ((Math.floor(pixel / size) + 0.5) / size) * height);
      const h = sigmoid(logit(params, at));
      image.data.set([...SHADES[Number(h >= 0.5)], 150 * Math.abs(h - 0.5)], 4 * pixel);
    }
    const small = new OffscreenCanvas(size, size);
    small.getContext("2d").putImageData(image, 0, 0);
    this.pen.drawImage(small, ...this.box);
  }
}

const runLook = (index, chosen) => [RUN_COLOURS[index], index === chosen ? 2.6 : 1.6, RUN_DASHES[index]];

export function drawSwatch(canvas, index) {
  const pen = Object.assign(sharpContext(canvas), { strokeStyle: RUN_COLOURS[index], lineWidth: 2 });
  pen.setLineDash(RUN_DASHES[index]);
  pen.moveTo(0, 5);
  pen.lineTo(30, 5);
  pen.stroke();
}

/** `frames` holds each run's [intercept, w1, w2, loss, accuracy] at the epoch shown. Returns the chart. */
export function drawPlane(canvas, { points, view, names, chosen }, frames, probe, leastSquares) {
  const chart = new Chart(canvas, ...view, names);
  if (frames[chosen]) chart.shade(frames[chosen]);
  for (const point of points) chart.mark(point, undefined, points.length > 1500 ? 2.2 : 3.4);
  if (leastSquares) chart.boundary(leastSquares, LEAST_SQUARES_COLOUR, 2.5, [14, 6]);
  frames.forEach((frame, index) => frame && chart.boundary(frame, ...runLook(index, chosen)));
  chart.mark(probe, PROBE_COLOUR, 8);
  return chart;
}

export function drawCurves(canvas, { runs, chosen, epoch }, column) {
  const curves = runs.map((run) => run.epochs.map((frame, index) => [index + 1, frame[column]]));
  const values = curves.flat().map((point) => point[1]).sort((a, b) => a - b);
  // One wild run must not flatten the others.
  const [low, high] = values.length ? [values[0], Math.min(values.at(-1), Math.max(1, 3 * values[0]))] : [0, 1];
  const margin = 0.05 * (high - low) + 1e-3;
  const chart = new Chart(canvas, [0, Math.max(2, ...curves.map((curve) => curve.length))], [low - margin, high + margin]);
  curves.forEach((curve, index) => chart.line(curve.slice(0, epoch), ...runLook(index, chosen)));
}

export function drawLogistic(canvas, points, frame, probe) {
  const z = frame ? logit(frame, probe) : 0;
  const reach = Math.max(6, 1.15 * Math.abs(z));
  const chart = new Chart(canvas, [-reach, reach], [-0.06, 1.06]);
  const along = Array.from({ length: 201 }, (_, index) => (index / 100 - 1) * reach);
  chart.line(along.map((each) => [each, sigmoid(each)]), "#111827", 1.8);
  if (!frame) return;
  for (const point of points.slice(0, 600)) chart.mark([logit(frame, point), point[2], point[2]], undefined, 2.4);
  chart.line([[z, -1], [z, sigmoid(z)], [-reach, sigmoid(z)]], PROBE_COLOUR, 1, [3, 3]);
  chart.mark([z, sigmoid(z)], PROBE_COLOUR, 6);
}
