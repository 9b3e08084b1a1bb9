// Reading a trained model, whose parameters are [bias, xWeight, yWeight]. All training is done by the server.

import { ALL_DIGITS, rounded } from "./numbers.js";

const LEAST_DIGITS = 3;
const LOGIT_TOLERANCE = 1e-3; // it moves a probability by a quarter of its last shown digit, at most

export const sigmoid = (z) => 1 / (1 + Math.exp(-z));
export const logit = ([bias, xWeight, yWeight], [x, y]) => bias + xWeight * x + yWeight * y;
export const probability = (params, point) => sigmoid(logit(params, point));
export const shownProbability = (params, point) => probability(params, point).toFixed(3);

/** The fewest digits that hold all over the view, and give the probe's own answer. Far from 0, as years are, that is many. */
function digitsNeeded(params, [xRange, yRange], probe) {
  const corners = xRange.flatMap((x) => yRange.map((y) => [x, y]));
  for (let digits = LEAST_DIGITS; digits < ALL_DIGITS; digits++) {
    const printed = params.map((value) => Number(rounded(value, digits)));
    const holds = corners.every((corner) => Math.abs(logit(printed, corner) - logit(params, corner)) <= LOGIT_TOLERANCE);
    const givesAnswer = !probe || shownProbability(printed, probe) === shownProbability(params, probe);
    if (holds && givesAnswer) return digits;
  }
  return ALL_DIGITS;
}

export function equation(params, { view, names }, probe) {
  const digits = digitsNeeded(params, view, probe);
  const [bias, ...weights] = params;
  const size = (value) => rounded(Math.abs(value), digits);
  const terms = weights.map((weight, axis) => `${weight < 0 ? "−" : "+"} ${size(weight)}·${names[axis]}`);
  return `h = σ(${bias < 0 ? "−" : ""}${size(bias)} ${terms.join(" ")})`;
}
