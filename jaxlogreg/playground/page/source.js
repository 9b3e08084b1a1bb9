// The Data panel: where the points on the chart came from, and a file's columns.

import { byId, element, setText } from "./dom.js";
import { generationSettings } from "./form.js";
import { counted } from "./numbers.js";
import { sameSettings } from "./state.js";

export const COLUMN_LISTS = { x: byId("x-column"), y: byId("y-column"), target: byId("class-column") };

let describedData = null;

function origin({ file, added }) {
  const source = file ? `${file.name}${file.hasHeader ? "" : ", read with no header"}` : "generated points";
  return `On the chart: ${source}${added ? `, and ${counted(added, "added point")}` : ""}.`;
}

function limitOfUrl({ file, added }) {
  if (file) return ["The URL carries the settings, but not this file."];
  return added ? ["The URL does not carry added points."] : [];
}

function describe(data) {
  setText("origin", origin(data));
  byId("notes").replaceChildren(...[...limitOfUrl(data), ...data.notes].map((note) => element("li", note)));
  byId("columns").hidden = !data.file;
  if (!data.file) return;
  const { features, targets } = data.file.table;
  for (const [role, list] of Object.entries(COLUMN_LISTS)) {
    const columns = role === "target" ? targets : features;
    list.replaceChildren(...columns.map(({ name }) => new Option(name, name)));
  }
}

function hasUnusedTotals({ generation }, form) {
  return Boolean(generation) && !sameSettings(generation, generationSettings(form, generation.source_seed));
}

export function showSource({ data, form, isLoading }) {
  if (!data) return;
  if (data !== describedData) describe(data);
  describedData = data;
  byId("not-generated").hidden = isLoading || !hasUnusedTotals(data, form);
  for (const [role, name] of Object.entries(data.choice ?? {})) {
    if (COLUMN_LISTS[role].value !== name) COLUMN_LISTS[role].value = name;
  }
}
