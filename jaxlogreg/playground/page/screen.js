// The whole screen, made from the state and from nothing else.

import { drawCurves, drawLogistic } from "./curves.js";
import { classCounts, distinctPoints } from "./data.js";
import { byId, element, setText } from "./dom.js";
import { writeForm } from "./form.js";
import { isInside, leastSquares } from "./geometry.js";
import { CLASS_LOOKS, LEAST_SQUARES_LOOK, PROBE_LOOK } from "./looks.js";
import { equation, probability, shownProbability } from "./model.js";
import { withoutSharedStart } from "./names.js";
import { counted } from "./numbers.js";
import { drawPlane } from "./plane.js";
import { obstacleToPrediction, probeOf } from "./probe.js";
import { showRace } from "./race.js";
import { showSource } from "./source.js";
import { followedParams, staleness } from "./state.js";

const LONGEST_WHOLE_CLASS = 18; // characters, which fit in the list of what a click does

let planeChart;
export const currentPlane = () => planeChart;

export function render(state) {
  writeForm(state.form);
  showControls(state);
  showMessage(state.message);
  showStaleness(state);
  showSource(state);
  showKey(state);
  showModel(state);
  showRace(state);
  planeChart = drawPlane(byId("plane"), state);
  setText("loss-caption", drawCurves(byId("loss-chart"), state, "loss"));
  drawCurves(byId("accuracy-chart"), state, "accuracy"); // the caption of the loss has told of any overflow
  setText("logistic-caption", drawLogistic(byId("logistic-chart"), state));
}

function showControls({ data, result, epoch, replayed, isLoading, isTraining }) {
  for (const id of ["train", "outlier", "export"]) byId(id).disabled = !data || isLoading;
  byId("undo").disabled = !data?.added;
  if (data) showClickChoices(data.labels ?? data.classes);

  const slider = byId("epoch");
  slider.disabled = !result;
  slider.max = result?.settings.epochs ?? 1;
  slider.value = epoch;
  setText("epoch-number", result ? `${epoch} / ${slider.max}` : "");

  if (isTraining) byId("progress").removeAttribute("value");
  else byId("progress").value = result ? replayed : 0;
}

function showClickChoices(names) {
  const areLong = names.some((name) => name.length > LONGEST_WHOLE_CLASS);
  names.forEach((name, label) => {
    const shown = areLong ? withoutSharedStart(name, names[1 - label]) : name;
    setText(`add-to-${label}`, `adds to ${CLASS_LOOKS[label].symbol} ${shown}`);
  });
}

function showMessage(message) {
  byId("message").hidden = !message;
  byId("message").classList.toggle("error", Boolean(message?.isError));
  setText("message-text", message?.text ?? "");
}

function showStaleness(state) {
  const changed = staleness(state);
  const remedy = state.isTraining ? "Training again…" : "Press Train.";
  document.body.classList.toggle("stale", Boolean(changed));
  byId("stale").hidden = !changed;
  setText("stale", changed ? `Stale: this model is from before the ${changed} changed. ${remedy}` : "");
}

function keyEntry({ symbol, colour }, text) {
  const entry = element("span", `${symbol} ${text}`);
  entry.style.color = colour;
  return entry;
}

function showKey({ data, form }) {
  if (!data) return;
  const { points, classes, view } = data;
  const entries = classCounts(points).map((count, label) => keyEntry(CLASS_LOOKS[label], `${classes[label]} (${count.toLocaleString("en")})`));
  entries.push(keyEntry(PROBE_LOOK, "probe"));
  if (form.least_squares) {
    entries.push(keyEntry(LEAST_SQUARES_LOOK, leastSquares(points) ? "least squares" : "no least-squares line: the points are in a row"));
  }
  const unseen = points.filter((point) => !isInside(view, point)).length;
  entries.push(element("span", `${counted(points.length, "point")}${unseen ? `, ${unseen} off the chart` : ""}`));
  const marks = distinctPoints(points).length;
  if (marks < points.length) entries.push(element("span", `Equal points coincide, so there are ${counted(marks, "mark")}.`));
  byId("key").replaceChildren(...entries);
}

function prediction(params, probe, classes) {
  const likelier = classes[Number(probability(params, probe) >= 0.5)];
  return `${likelier} · P(${classes[1]}) = ${shownProbability(params, probe)}`;
}

function showModel(state) {
  const { data, form } = state;
  const params = followedParams(state);
  const probe = data && probeOf(data.view, form);
  const mark = staleness(state) ? "Stale: " : "";
  setText("equation", params ? mark + equation(params, data, probe) : "");
  setText("prediction", obstacleToPrediction(state) ?? mark + prediction(params, probe, data.classes));
}
