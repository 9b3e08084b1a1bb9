// Small helpers for the document. Text is only ever set as text, so a user's words cannot become markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/** Unchanged text is left alone, so that a screen reader does not repeat it and a selection survives. */
export function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}
