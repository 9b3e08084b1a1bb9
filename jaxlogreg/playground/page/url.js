// The URL holds the form, and the recipe of the points that are on the chart rather than what is typed above Generate.
// Of several rates, it also holds the one that is followed.

import { fields, trainingSettings } from "./form.js";
import { followedRate } from "./state.js";

const PAUSE_MILLISECONDS = 100; // browsers ignore a page that rewrites its URL on every move of a drag

let wanted;
let timer;

/** The values of the fields that the URL names, the seed of its points, and the rate to follow. */
export function readUrl() {
  const query = new URLSearchParams(location.search);
  const values = {};
  for (const { name, type } of fields.filter((field) => query.has(field.name))) {
    values[name] = type === "checkbox" ? true : query.get(name);
  }
  return { values, seed: Number(query.get("source_seed")), sharedRate: Number(query.get("followed_rate")) || null };
}

export function writeUrl(state) {
  if (!state.data) return;
  const query = `?${queryOf(state.data, state.form, followedRate(state))}`;
  if (query === wanted) return;
  wanted = query;
  clearTimeout(timer);
  timer = setTimeout(() => history.replaceState(null, "", query), PAUSE_MILLISECONDS);
}

function queryOf(data, form, followed_rate) {
  const { points, class_zero, probe_x, probe_y, least_squares, ...training } = form;
  // A file's probe is in the file's units, which mean nothing without it.
  const ofPoints = data.generation ? { ...data.generation, probe_x, probe_y } : {};
  const rates = trainingSettings(form).learning_rate;
  const ofRace = rates.length > 1 && rates.includes(followed_rate) ? { followed_rate } : {};
  return new URLSearchParams({ ...ofPoints, ...training, ...ofRace, ...(least_squares ? { least_squares: "on" } : {}) });
}
