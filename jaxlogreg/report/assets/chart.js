// Curves in an SVG element. A curve is {points: [[x, y]], colour, dashes}, and y is null where it overflowed.

const CHART = { width: 380, height: 280, left: 66, right: 12, top: 10, bottom: 42 };
const FARTHEST_ABOVE = 1e4; // pixels: a browser gives up on a dashed line that is far longer

function formatNumber(value, digits = 4) {
  const isPlain = value === 0 || (Math.abs(value) >= 1e-3 && Math.abs(value) < 1e5);
  if (isPlain) return String(Number.isInteger(value) ? value : Number(value.toPrecision(digits)));
  const [mantissa, exponent] = value.toExponential(digits - 1).split("e");
  return `${Number(mantissa)}e${Number(exponent)}`;
}

function linearTicks(low, high) {
  const rough = (high - low) / 4;
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * [1, 2, 5, 10].find((multiple) => multiple * decade >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => (first + at) * step);
}

function logTicks(low, high) {
  const [first, last] = [Math.ceil(Math.log10(low)), Math.floor(Math.log10(high))];
  const every = Math.ceil((last - first + 1) / 6);
  return Array.from({ length: Math.floor((last - first) / every) + 1 }, (_, at) => Number(`1e${first + at * every}`));
}

// An axis over these values, from pixel `start` to pixel `end`. It is logarithmic if they span several decades.
function axisOf(values, start, end) {
  const positive = values.filter((value) => value > 0);
  const least = (list) => list.reduce((a, b) => Math.min(a, b), Infinity);
  let [low, high] = [least(values), values.reduce((a, b) => Math.max(a, b), -Infinity)];
  if (low === high) [low, high] = [low - (Math.abs(low) || 1) / 10, high + (Math.abs(high) || 1) / 10];
  const isLog = low >= 0 && high >= 100 * least(positive);
  if (!isLog) {
    return { ticks: linearTicks(low, high), at: (value) => start + ((end - start) * (value - low)) / (high - low) };
  }
  const hasZero = low === 0;
  const floor = least(positive) / (hasZero ? 3 : 1);
  const share = (value) => Math.log(Math.max(value, floor) / floor) / Math.log(high / floor);
  const ticks = [...(hasZero ? [0] : []), ...logTicks(least(positive), high)];
  return { ticks, at: (value) => start + (end - start) * share(value) };
}

function drawChart(svg, curves, xLabel, yLabel, ceiling) {
  const add = (tag, attributes, text, parent = svg) => {
    const node = parent.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    node.textContent = text;
    return node;
  };
  const [right, bottom] = [CHART.width - CHART.right, CHART.height - CHART.bottom];
  const centred = { "text-anchor": "middle" };
  svg.replaceChildren();
  svg.setAttribute("viewBox", `0 0 ${CHART.width} ${CHART.height}`);
  const points = curves.flatMap((curve) => curve.points);
  const heights = points.map(([, height]) => height).filter((height) => height !== null);
  if (!heights.length) {
    add("text", { x: CHART.width / 2, y: CHART.height / 2, ...centred }, "Tick a row to see its curve.");
    return;
  }

  const x = axisOf(points.map(([place]) => place), CHART.left, right);
  const y = axisOf(heights.map((height) => Math.min(height, ceiling)), bottom - 6, CHART.top);
  for (const tick of x.ticks) {
    add("path", { d: `M${x.at(tick)} ${CHART.top}V${bottom}`, stroke: "#e5e7eb" });
    add("text", { x: x.at(tick), y: bottom + 16, ...centred }, formatNumber(tick));
  }
  for (const tick of y.ticks) {
    add("path", { d: `M${CHART.left} ${y.at(tick)}H${right}`, stroke: "#e5e7eb" });
    add("text", { x: CHART.left - 5, y: y.at(tick) + 4, "text-anchor": "end" }, formatNumber(tick));
  }
  add("text", { x: (CHART.left + right) / 2, y: CHART.height - 6, ...centred }, xLabel);
  add("text", { transform: `translate(12 ${bottom / 2}) rotate(-90)`, ...centred }, yLabel);

  // A blow-up leaves through the top. Held at the ceiling, it would look as if it had levelled off.
  const frame = { y: CHART.top - 2, width: CHART.width, height: CHART.height };
  add("rect", frame, "", add("clipPath", { id: "frame" }));
  const placeOf = (height) => Math.max(y.at(height), -FARTHEST_ABOVE);
  for (const { points: own, colour, dashes } of curves) {
    const known = own.filter(([, height]) => height !== null);
    const finite = known.map(([place, height]) => [x.at(place), placeOf(height)]);
    const look = { fill: "none", stroke: colour, "stroke-width": 2, "stroke-dasharray": dashes, "clip-path": "url(#frame)" };
    add("polyline", { points: finite.join(" "), ...look });
    if (finite.length === 1) add("circle", { cx: finite[0][0], cy: finite[0][1], r: 3, fill: colour, "clip-path": look["clip-path"] });
    const overflow = own.find(([, height]) => height === null);
    if (overflow) add("path", { d: `M${x.at(overflow[0]) - 4} ${CHART.top - 4}l8 8m0 -8l-8 8`, stroke: colour });
  }
}
