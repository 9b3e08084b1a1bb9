// Saving a config that repeats the result on the screen or, before there is one, what Train would do.

import { element } from "./dom.js";
import { failure, notice } from "./messages.js";
import { ask } from "./requests.js";
import { staleness, state, update } from "./state.js";
import { currentJob, requestFor } from "./training.js";

function originOf(data) {
  if (data.file) return { columns: [...data.names, data.choice.target], labels: data.labels };
  return data.added ? {} : { generated: data.generation };
}

function download(name, text) {
  const link = element("a");
  link.download = name;
  link.href = URL.createObjectURL(new Blob([text]));
  link.click();
}

export async function exportConfig() {
  const job = state.result ?? currentJob();
  const subject = staleness(state) ? "the stale model, without your later changes" : "this";
  try {
    const { files } = await ask("export", { ...requestFor(job), ...originOf(job.data) });
    for (const [name, text] of Object.entries(files)) download(name, text);
    const saved = Object.keys(files).join(" and ");
    update({ message: notice(`Saved ${saved}. To repeat ${subject}: jaxlogreg run playground.toml`) });
  } catch (error) {
    update({ message: failure(error.message) });
  }
}
