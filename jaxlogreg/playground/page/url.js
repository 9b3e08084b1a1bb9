// The URL holds the form, and the recipe of the points that are on the chart rather than what is typed above Generate.

import { fields } from "./form.js";

const PAUSE_MILLISECONDS = 100; // browsers ignore a page that rewrites its URL on every move of a drag

let wanted;
let timer;

/** The values of the fields that the URL names, and the seed of its points. */
export function readUrl() {
  const query = new URLSearchParams(location.search);
  const values = {};
  for (const { name, type } of fields.filter((field) => query.has(field.name))) {
    values[name] = type === "checkbox" || query.get(name);
  }
  return { values, seed: Number(query.get("source_seed")) };
}

export function writeUrl({ data, form }) {
  if (!data) return;
  const query = `?${queryOf(data, form)}`;
  if (query === wanted) return;
  wanted = query;
  clearTimeout(timer);
  timer = setTimeout(() => history.replaceState(null, "", query), PAUSE_MILLISECONDS);
}

function queryOf(data, form) {
  const { points, class_zero, probe_x, probe_y, least_squares, ...training } = form;
  // A file's probe is in the file's units, which mean nothing without it.
  const ofPoints = data.generation ? { ...data.generation, probe_x, probe_y } : {};
  return new URLSearchParams({ ...ofPoints, ...training, ...(least_squares ? { least_squares: "on" } : {}) });
}
