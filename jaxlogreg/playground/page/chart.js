// Axes on a canvas, with the means to draw in the data's own units.

import { withoutSharedStart } from "./names.js";
import { ticks } from "./numbers.js";

const FONT = "12px system-ui, sans-serif";
const TEXT_COLOUR = "#4b5563";
const GRID_LOOK = { colour: "#e5e7eb" };
const MOST_TICK_GAPS = 6;
const TRIANGLE = [[0, -1.35], [1.25, 0.9], [-1.25, 0.9]];

// These are in pixels.
const TEXT_LINE = 18;
const LABEL_GAP = 6;
const TOP_MARGIN = 8;
const RIGHT_MARGIN = 16;
const OVERHANG = 5; // lets a mark on the edge be seen whole

/** A cleared context that draws in CSS pixels, at the screen's own resolution. */
export function sharpContext(canvas) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return pen;
}

export function stroke(pen, pixels, { colour, width = 1, dashes = [] }) {
  pen.strokeStyle = colour;
  pen.lineWidth = width;
  pen.setLineDash(dashes);
  pen.beginPath();
  for (const pixel of pixels) pen.lineTo(...pixel);
  pen.stroke();
}

function rescaled(value, [from, to], [start, end]) {
  return start + ((value - from) / (to - from)) * (end - start);
}

export class Chart {
  /** `view` is the range of each axis, and `names`, if given, the name of each. */
  constructor(canvas, view, names = null) {
    this.view = view;
    this.pen = sharpContext(canvas);
    this.pen.font = FONT;
    this.pen.fillStyle = TEXT_COLOUR;

    const yTicks = ticks(view[1], MOST_TICK_GAPS);
    const roomForName = names ? TEXT_LINE : 0;
    const left = roomForName + this.#widest(yTicks) + 2 * LABEL_GAP;
    const right = canvas.clientWidth - RIGHT_MARGIN;
    const bottom = canvas.clientHeight - roomForName - TEXT_LINE - 2;
    this.box = { left, right, top: TOP_MARGIN, bottom, width: right - left, height: bottom - TOP_MARGIN };
    this.pixelRanges = [[left, right], [bottom, TOP_MARGIN]];

    this.#drawXTicks(canvas.clientWidth);
    this.#drawYTicks(yTicks);
    if (names) this.#drawNames(names);
    this.pen.beginPath();
    this.pen.rect(left - OVERHANG, TOP_MARGIN - OVERHANG, this.box.width + 2 * OVERHANG, this.box.height + 2 * OVERHANG);
    this.pen.clip();
  }

  toPixels(point) {
    return this.view.map((range, axis) => rescaled(point[axis], range, this.pixelRanges[axis]));
  }

  toData(pixel) {
    return this.view.map((range, axis) => rescaled(pixel[axis], this.pixelRanges[axis], range));
  }

  pixelsBetween(one, other) {
    const [[x1, y1], [x2, y2]] = [this.toPixels(one), this.toPixels(other)];
    return Math.hypot(x2 - x1, y2 - y1);
  }

  line(points, look) {
    stroke(this.pen, points.map((point) => this.toPixels(point)), look);
  }

  mark(point, { colour, shape }, radius, aside = 0) {
    const { pen } = this;
    const [centre, y] = this.toPixels(point);
    const x = centre + aside;
    pen.fillStyle = colour;
    pen.strokeStyle = "#fff";
    pen.lineWidth = radius / 4;
    pen.setLineDash([]);
    pen.beginPath();
    if (shape === "triangle") {
      for (const [across, down] of TRIANGLE) pen.lineTo(x + across * radius, y + down * radius);
    } else {
      pen.arc(x, y, radius, 0, 2 * Math.PI);
    }
    pen.closePath();
    pen.fill();
    pen.stroke();
  }

  #width(text) {
    return this.pen.measureText(text).width;
  }

  #widest(someTicks) {
    return Math.max(0, ...someTicks.map(({ label }) => this.#width(label)));
  }

  #drawXTicks(canvasWidth) {
    const [xRange, [low, high]] = this.view;
    const roomForLabel = this.#widest(ticks(xRange, MOST_TICK_GAPS)) + 2 * LABEL_GAP;
    const gaps = Math.max(2, Math.min(MOST_TICK_GAPS, Math.floor(this.box.width / roomForLabel)));
    this.pen.textAlign = "center";
    for (const { value, label } of ticks(xRange, gaps)) {
      this.line([[value, low], [value, high]], GRID_LOOK);
      const [x] = this.toPixels([value, low]);
      this.pen.fillText(label, Math.min(x, canvasWidth - this.#width(label) / 2), this.box.bottom + TEXT_LINE - 2);
    }
  }

  #drawYTicks(yTicks) {
    const [[low, high]] = this.view;
    this.pen.textAlign = "right";
    this.pen.textBaseline = "middle";
    for (const { value, label } of yTicks) {
      this.line([[low, value], [high, value]], GRID_LOOK);
      const [, y] = this.toPixels([low, value]);
      this.pen.fillText(label, this.box.left - LABEL_GAP, y);
    }
  }

  #drawNames([xName, yName]) {
    const { pen } = this;
    const { left, top, bottom, width, height } = this.box;
    pen.textAlign = "center";
    pen.fillText(this.#shortened(xName, yName, width), left + width / 2, bottom + 1.6 * TEXT_LINE);
    pen.save();
    pen.translate(TEXT_LINE / 2, top + height / 2);
    pen.rotate(-Math.PI / 2);
    pen.fillText(this.#shortened(yName, xName, height), 0, 0);
    pen.restore();
  }

  /** A name that is too long loses the first words that it shares with the other, and then its middle. */
  #shortened(whole, other, room) {
    const name = this.#width(whole) > room ? withoutSharedStart(whole, other) : whole;
    let text = name;
    for (let kept = Math.min(room, Math.floor(name.length / 2)); kept > 0 && this.#width(text) > room; kept--) {
      text = `${name.slice(0, kept)}…${name.slice(-kept)}`;
    }
    return text;
  }
}
