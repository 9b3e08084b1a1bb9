// The page's state and its controls. Users' text goes in through textContent only.

import * as charts from "./charts.js";
import { extent, leastSquares, outlier } from "./geometry.js";

const $ = (id) => document.getElementById(id);
const form = $("settings");
const fields = form.elements;
const SQUARE = [[0, 500], [0, 500]];
const REPLAY_MILLISECONDS = 1600;
const RECIPES = {
  online: { learning_rate: 0.1, epochs: 500, optimizer: "sgd", loss: "squared_error", batch_size: 1, init: "zeros" },
  batch: { learning_rate: 0.1, epochs: 1000, optimizer: "sgd", loss: "cross_entropy", batch_size: "full", init: "ones" },
};

const state = { points: [], view: SQUARE, names: ["X", "Y"], classes: [], runs: [], chosen: 0, epoch: 1 };
let generated, scale, table, plane;
let turn = 0; // counts requests and scrubs, so that a late answer or an old replay is dropped

async function ask(action, body) {
  const response = await fetch(`api/${action}`, { method: "POST", body: body instanceof Blob ? body : JSON.stringify(body) })
    .catch(() => Promise.reject(new Error("The server does not answer. Start `jaxlogreg playground` again.")));
  const answer = await response.json().catch(() => ({ error: "The server failed. Its terminal says why." }));
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

function say(text, isNote = false) {
  Object.assign($("message"), { textContent: text, hidden: !text, className: isNote ? "note" : "" });
}

const showingErrors = (action) => async (event) => {
  event?.preventDefault();
  say("");
  try {
    await action(event);
  } catch (error) {
    say(error.message);
    $("progress").value = 0;
  }
};

function element(tag, textContent, ...children) {
  const made = Object.assign(document.createElement(tag), { textContent });
  made.append(...children);
  return made;
}

// Drawing

const probe = () => [Number(fields.probe_x.value), Number(fields.probe_y.value)];
const inView = (point) => state.view.every(([low, high], axis) => point[axis] >= low && point[axis] <= high);

function draw() {
  const frames = state.runs.map((run) => run.epochs[Math.min(state.epoch, run.epochs.length) - 1]);
  const frame = frames[state.chosen];
  plane = charts.drawPlane($("plane"), state, frames, probe(), fields.least_squares.checked && leastSquares(state.points));
  charts.drawCurves($("loss-chart"), state, 3);
  charts.drawCurves($("accuracy-chart"), state, 4);
  charts.drawLogistic($("logistic-chart"), state.points, frame, probe());
  [...$("race").tBodies[0].rows].forEach((row, index) => {
    row.className = index === state.chosen ? "chosen" : "";
    row.cells[1].textContent = frames[index] ? `${(100 * frames[index][4]).toFixed(1)}%` : "";
    row.cells[2].textContent = frames[index] ? charts.rounded(frames[index][3]) : "";
  });
  $("epoch").value = state.epoch;
  $("epoch-number").value = frame ? `${state.epoch} / ${$("epoch").max}` : "";
  drawWords(frame);
}

function drawWords(frame) {
  const hidden = state.points.filter((point) => !inView(point)).length;
  const key = [
    [`● ${state.classes[0]}`, charts.CLASS_COLOURS[0]],
    [`▲ ${state.classes[1]}`, charts.CLASS_COLOURS[1]],
    ["⬤ probe", charts.PROBE_COLOUR],
    [fields.least_squares.checked ? "— — least squares" : "", charts.LEAST_SQUARES_COLOUR],
    [`${state.points.length} points${hidden ? `, ${hidden} off the chart` : ""}`, ""],
  ];
  $("key").replaceChildren(...key.map(([text, color]) => {
    const entry = element("span", text);
    entry.style.color = color;
    return entry;
  }));
  const term = (axis) => ` ${frame[axis + 1] < 0 ? "−" : "+"} ${charts.rounded(Math.abs(frame[axis + 1]))}·${state.names[axis]}`;
  $("equation").textContent = frame ? `h = σ(${charts.rounded(frame[0])}${term(0)}${term(1)})` : "";
  const h = frame && charts.sigmoid(charts.logit(frame, probe()));
  $("prediction").value = frame ? `${state.classes[Number(h >= 0.5)]} · P(${state.classes[1]}) = ${h.toFixed(3)}` : "Train first.";
}

function showRuns(runs, chosen) {
  Object.assign(state, { runs, chosen, epoch: Math.max(1, ...runs.map((run) => run.epochs.length)) });
  Object.assign($("epoch"), { max: state.epoch, disabled: !runs.length });
  $("race").tBodies[0].replaceChildren();
  runs.forEach((run, index) => {
    const swatch = element("canvas", "");
    const pick = element("td", "", element("button", "", swatch, String(run.rate)));
    const row = $("race").tBodies[0].appendChild(element("tr", "", pick, element("td", ""), element("td", ""), element("td", run.status)));
    charts.drawSwatch(swatch, index);
    row.onclick = () => { state.chosen = index; draw(); };
  });
  $("progress").value = runs.length ? 1 : 0;
  draw();
}

// Data

function showPoints(points, view, names, classes) {
  turn++;
  Object.assign(state, { points, view, names, classes });
  [fields.probe_x, fields.probe_y].forEach((field, axis) => {
    [field.min, field.max] = view[axis];
    if (!field.checkValidity()) field.value = charts.rounded((view[axis][0] + view[axis][1]) / 2);
  });
  showRuns([], 0);
}

async function generate() {
  const request = Object.fromEntries(["points", "class_zero", "source_seed"].map((name) => [name, fields[name].value]));
  const mine = ++turn;
  const { points } = await ask("generate", request);
  if (mine !== turn) return;
  [generated, scale, $("columns").hidden, $("file").value] = [request, 0.01, true, ""];
  showPoints(points, SQUARE, ["X", "Y"], ["class 0", "class 1"]);
  remember();
}

async function loadFile() {
  if (!$("file").files.length) return;
  table = await ask($("no-header").checked ? "table_without_header" : "table", $("file").files[0]);
  const target = table.targets.at(-1);
  const features = table.features.filter((column) => column.name !== target.name);
  for (const [id, columns, first] of [["x", table.features, features[0]], ["y", table.features, features.at(-1)], ["class", table.targets, target]]) {
    $(`${id}-column`).replaceChildren(...columns.map((column) => new Option(column.name, "", false, column === first)));
  }
  $("columns").hidden = false;
  pickColumns();
}

function pickColumns() {
  const [x, y] = ["x-column", "y-column"].map((id) => table.features[$(id).selectedIndex]);
  const target = table.targets[$("class-column").selectedIndex];
  const points = target.values.map((label, row) => [x.values[row], y.values[row], label]).filter((point) => !point.includes(null));
  if (!points.length) throw new Error("No row has all three columns. Pick others.");
  const lost = target.values.length - points.length;
  say([lost ? `${lost} rows with a gap in these columns are left out.` : "", ...table.notes].join(" ").trim(), true);
  [generated, scale] = [null, "standard"];
  showPoints(points, extent(points), [x.name, y.name], target.classes);
}

async function addPoint(point) {
  state.points.push(point);
  generated = null;
  draw();
  if (state.runs.length) await train(false);
}

// Training

function training() {
  const learning_rate = fields.learning_rate.value.split(/,\s+|[;\s]+|,(?=\d*\.)|(?<=\.\d+),/).filter(Boolean);
  const chosen = Object.fromEntries(["epochs", "optimizer", "loss", "batch_size", "init"].map((name) => [name, fields[name].value]));
  if (learning_rate.some((rate) => rate.includes(","))) throw new Error("Write learning rates with points, as in 0.1, 1, 10.");
  return { points: state.points, generated, scale, learning_rate, ...chosen };
}

async function train(replay = true) {
  const mine = ++turn;
  $("progress").removeAttribute("value");
  const { runs, best } = await ask("train", training());
  if (mine !== turn) return;
  showRuns(runs, replay ? best : Math.min(state.chosen, runs.length - 1));
  if (!replay || matchMedia("(prefers-reduced-motion)").matches) return;
  const [start, last] = [performance.now(), state.epoch];
  for (let part = 0; mine === turn; part = Math.min(1, (performance.now() - start) / REPLAY_MILLISECONDS)) {
    state.epoch = Math.max(1, Math.round(part ** 2 * last)); // most of the movement is early
    $("progress").value = part;
    draw();
    if (part === 1) return;
    await new Promise(requestAnimationFrame);
  }
}

async function exportConfig() {
  const { files } = await ask("export", training());
  for (const [download, text] of Object.entries(files)) {
    Object.assign(element("a", ""), { download, href: URL.createObjectURL(new Blob([text])) }).click();
  }
  say(`Saved ${Object.keys(files).join(" and ")}. To repeat this: jaxlogreg run playground.toml`, true);
}

// The probe

function predict() {
  if (!fields.probe_x.value || !fields.probe_y.value || !inView(probe())) {
    const [x, y] = state.view.map((range) => range.map((end) => charts.rounded(end)).join(" to "));
    throw new Error(`The probe needs an X from ${x} and a Y from ${y}.`);
  }
  if (!state.runs.length) throw new Error("There is no model yet. Press Train first.");
  draw();
}

function pointAt(event) {
  return plane.toData(event.offsetX, event.offsetY).map((value, axis) => {
    const [low, high] = state.view[axis];
    const step = 10 ** Math.floor(Math.log10((high - low) / 400));
    return Math.min(high, Math.max(low, Number((Math.round(value / step) * step).toPrecision(12))));
  });
}

function moveProbe(event) {
  [fields.probe_x.value, fields.probe_y.value] = pointAt(event);
  draw();
}

async function press(event) {
  const [x, y] = probe();
  if ($("tool").value !== "probe" && Math.hypot(plane.x(x) - event.offsetX, plane.y(y) - event.offsetY) > 12) {
    return addPoint([...pointAt(event), Number($("tool").value)]);
  }
  $("plane").setPointerCapture(event.pointerId);
  moveProbe(event);
}

// Settings live in the URL

function remember() {
  history.replaceState(null, "", `?${new URLSearchParams(new FormData(form))}`);
}

function apply(settings) {
  for (const [name, value] of settings) {
    const field = fields.namedItem(name);
    if (field?.name) field[field.type === "checkbox" ? "checked" : "value"] = value;
  }
}

$("generate").onclick = showingErrors(() => { fields.source_seed.value++; return generate(); });
$("outlier").onclick = showingErrors(() => { fields.least_squares.checked = true; remember(); return addPoint(outlier(state.points, state.view)); });
$("file").onchange = $("no-header").onchange = showingErrors(loadFile);
$("columns").onchange = showingErrors(pickColumns);
$("predict").onclick = showingErrors(predict);
$("export").onclick = showingErrors(exportConfig);
$("plane").onpointerdown = showingErrors(press);
$("plane").onpointermove = (event) => $("plane").hasPointerCapture(event.pointerId) && moveProbe(event);
$("plane").onpointerup = remember;
$("epoch").oninput = () => { turn++; state.epoch = Number($("epoch").value); $("progress").value = 1; draw(); };
for (const [name, recipe] of Object.entries(RECIPES)) $(name).onclick = () => { apply(Object.entries(recipe)); remember(); };
for (const name of ["probe_x", "probe_y", "least_squares"]) fields[name].oninput = draw;
form.onsubmit = showingErrors(() => train());
document.onchange = remember;
window.onresize = draw;

apply(new URLSearchParams(location.search));
showingErrors(generate)();
