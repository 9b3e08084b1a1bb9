// Numbers as text.

const LONGEST_PLAIN = 7; // characters, beyond which an exponent is used if it is shorter
const TICK_STEPS = [1, 2, 5, 10];
const ROUNDING = 1e-9; // of a step
export const ALL_DIGITS = 17;

export function rounded(value, digits = 3) {
  const near = Number(value.toPrecision(digits));
  const [plain, withExponent] = [String(near), near.toExponential().replace("+", "")];
  return plain.length > LONGEST_PLAIN && withExponent.length < plain.length - 1 ? withExponent : plain;
}

export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

const magnitude = (value) => Math.floor(Math.log10(value));

/** Round values, at most `gaps` steps apart from end to end, whose labels have the digits to tell them apart. */
export function ticks([low, high], gaps) {
  const leastStep = (high - low) / gaps;
  const power = magnitude(leastStep);
  const step = TICK_STEPS.map((factor) => factor * 10 ** power).find((each) => each >= leastStep) ?? leastStep;
  const digits = Math.min(ALL_DIGITS, magnitude(Math.max(Math.abs(low), Math.abs(high), step)) - power + 1);
  const first = Math.ceil(low / step - ROUNDING);
  return Array.from({ length: gaps + 1 }, (_, index) => (first + index) * step)
    .filter((value) => value <= high + ROUNDING * step)
    .map((value) => ({ value, label: rounded(value, digits) }));
}
