// The named fields, and what their text means.

export const RECIPES = {
  online: { learning_rate: "0.1", epochs: "500", optimizer: "sgd", loss: "squared_error", batch_size: "1", init: "zeros" },
  batch: { learning_rate: "0.1", epochs: "1000", optimizer: "sgd", loss: "cross_entropy", batch_size: "full", init: "ones" },
};

export const fields = [...document.querySelectorAll("input[name], select[name]")];

const valueProperty = (field) => (field.type === "checkbox" ? "checked" : "value");

export function readForm() {
  return Object.fromEntries(fields.map((field) => [field.name, field[valueProperty(field)]]));
}

/** A field that already holds its value is left alone, so that typing is not disturbed. */
export function writeForm(values) {
  for (const field of fields.filter(({ name }) => name in values)) {
    const property = valueProperty(field);
    if (field[property] !== values[field.name]) field[property] = values[field.name];
  }
}

export function generationSettings(form, seed) {
  return { points: Number(form.points), class_zero: Number(form.class_zero), source_seed: seed };
}

export function trainingSettings({ learning_rate, epochs, optimizer, loss, batch_size, init }) {
  return { learning_rate: ratesIn(learning_rate), epochs: Number(epochs), optimizer, loss, batch_size, init };
}

/** Commas part the rates. Where they look like decimal commas, as in "1,5; 2,5", the text is left for the server to refuse. */
function ratesIn(text) {
  const commaJoinsDigits = /\d,\d/.test(text) && !text.includes(".");
  const hasOtherSeparators = /[;\s]/.test(text.trim());
  const zeroFollowsComma = text.includes(",0");
  if (commaJoinsDigits && (hasOtherSeparators || zeroFollowsComma)) return [text];
  return text.split(/[,;\s]+/).filter(Boolean).map(Number);
}
