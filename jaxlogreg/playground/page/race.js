// The table of runs.

import { sharpContext, stroke } from "./chart.js";
import { byId, element } from "./dom.js";
import { runLook } from "./looks.js";
import { rounded } from "./numbers.js";
import { shownFrames, update } from "./state.js";

const body = byId("race").tBodies[0];
let listedResult = null; // rows are rebuilt only for another result, so that they keep the focus during a replay

function addRow(run, index) {
  const swatch = element("canvas");
  const cells = [element("button", swatch, String(run.rate)), "", "", run.status];
  const row = element("tr", ...cells.map((content) => element("td", content)));
  row.addEventListener("click", () => update({ followed: index }));
  body.append(row);
  const middle = swatch.clientHeight / 2;
  stroke(sharpContext(swatch), [[0, middle], [swatch.clientWidth, middle]], runLook(index, true));
}

export function showRace(state) {
  if (state.result !== listedResult) {
    listedResult = state.result;
    body.replaceChildren();
    state.result?.runs.forEach(addRow);
  }
  shownFrames(state).forEach((frame, index) => {
    const row = body.rows[index];
    const [, accuracy, loss] = row.cells;
    row.classList.toggle("followed", index === state.followed);
    accuracy.textContent = frame ? `${(100 * frame.accuracy).toFixed(1)}%` : "";
    loss.textContent = frame ? rounded(frame.loss) : "overflow";
  });
}
