// All the settings of a sweep, to sort and filter, beside the curves of the rows that the reader picks.

const ROWS_AT_ONCE = 100;
const MOST_CHOICES = 12; // a column of numbers with more values is filtered by a range
const CELL_DIGITS = 5;
const HEADLINE_DIGITS = 4;
const HEADROOM = 2; // times the highest point of the curves that did not diverge
const LINES = [["none", "solid"], ["7 3", "dashed"], ["2 2", "dotted"]]; // in SVG's terms and in CSS's

const sweep = JSON.parse(document.getElementById("sweep").textContent);
const explorer = document.getElementById("explorer");
const part = (selector) => explorer.querySelector(selector);
const measures = sweep.measures.flatMap((source) =>
  Object.entries(source.labels).map(([kind, label]) => ({ kind, label, source })),
);
let state;

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

// A whole number, such as a seed or a count of steps, is never rounded.
function textOf(cell) {
  if (typeof cell !== "number") return String(cell ?? "");
  const short = formatNumber(cell, CELL_DIGITS);
  return Number.isSafeInteger(cell) && Number(short) !== cell ? String(cell) : short;
}

// The table

// A filter of a setting means the same in both views, so it stays, with its controls.
function openView(view, picked = view.picked) {
  const isShared = ([name]) => view.columns.some((column) => column.isSetting && column.name === name);
  const kept = new Map([...(state?.filters ?? [])].filter(isShared));
  state = { view, picked: new Set(picked), filters: kept, sorting: null, shown: ROWS_AT_ONCE };
  const headings = view.columns.map((column) => {
    const words = column.name.split(/(?<=_)/).flatMap((word) => [word, element("wbr")]);
    const button = element("button", { type: "button", ariaLabel: column.name, onclick: () => sortBy(column) }, ...words);
    return element("th", { scope: "col" }, button);
  });
  const controlsOf = (column) => kept.get(column.name)?.controls ?? filterControls(column);
  const filters = view.columns.map((column) => element("th", {}, ...controlsOf(column)));
  part("thead").replaceChildren(element("tr", {}, ...headings), element("tr", {}, ...filters));
  showRows();
  showCurves();
}

// The same settings stay picked, with a row for each seed or for all of them.
function switchView(view) {
  const rowOf = new Map(view.trials.flatMap((trials, row) => trials.map((trial) => [trial, row])));
  openView(view, [...state.picked].flatMap((row) => state.view.trials[row]).map((trial) => rowOf.get(trial)));
}

// A number is in a range if it rounds into it, since a reader types it as the headline gave it.
function isWithin(cell, low, high) {
  const lastPlace = 10 ** (Math.floor(Math.log10(Math.abs(cell))) + 1 - HEADLINE_DIGITS);
  const slack = Number.isInteger(cell) ? 0 : 0.501 * lastPlace;
  return cell + slack >= (low ?? -Infinity) && cell - slack <= (high ?? Infinity);
}

function filterControls(column) {
  const setFilter = (controls, test) => {
    state.filters.set(column.name, { controls, test });
    showRows();
  };
  const values = [...new Set(column.cells)].filter((cell) => cell !== null).sort(compareCells);
  const isRange = typeof values[0] === "number" && (values.length > MOST_CHOICES || !column.isSetting);
  if (!isRange) {
    const options = values.map((value) => element("option", {}, textOf(value) || "(empty)"));
    const menu = element("select", { ariaLabel: `Filter ${column.name}` }, element("option", {}, "all"), ...options);
    menu.onchange = () => setFilter([menu], (cell) => !menu.selectedIndex || cell === values[menu.selectedIndex - 1]);
    return [menu];
  }
  const inputs = ["from", "to"].map((end) => element("input", { placeholder: end, ariaLabel: `${column.name} ${end}` }));
  const limitOf = (input) => {
    const limit = input.value.trim() ? Number(input.value.replace(",", ".")) : null;
    input.setAttribute("aria-invalid", Number.isNaN(limit));
    return Number.isNaN(limit) ? null : limit;
  };
  for (const input of inputs) {
    input.oninput = () => {
      const [low, high] = inputs.map(limitOf);
      const isOpen = low === null && high === null;
      setFilter(inputs, (cell) => isOpen || (cell !== null && isWithin(cell, low, high)));
    };
  }
  return inputs;
}

function compareCells(a, b) {
  return typeof a === "number" ? a - b : String(a).localeCompare(String(b), "en", { numeric: true });
}

// Each click moves on: ascending, descending, and then best first again.
function sortBy(column) {
  const direction = state.sorting?.column === column ? state.sorting.direction : 0;
  state.sorting = direction < 0 ? null : { column, direction: direction ? -1 : 1 };
  state.view.columns.forEach((each, at) => {
    const order = each !== state.sorting?.column ? "none" : state.sorting.direction > 0 ? "ascending" : "descending";
    part("thead tr").children[at].setAttribute("aria-sort", order);
  });
  showRows();
}

function matchingRows() {
  const passes = (row) => state.view.columns.every(({ name, cells }) => state.filters.get(name)?.test(cells[row]) ?? true);
  const rows = [...state.view.trials.keys()].filter(passes);
  if (!state.sorting) return rows;
  const { column: { cells }, direction } = state.sorting;
  const emptyLast = (a, b) => (cells[a] === null) - (cells[b] === null);
  return rows.sort((a, b) => emptyLast(a, b) || direction * compareCells(cells[a] ?? 0, cells[b] ?? 0));
}

function showRows() {
  const rows = matchingRows();
  part("tbody").replaceChildren(...rows.slice(0, state.shown).map(tableRow));
  const [shown, matching, all] = [Math.min(state.shown, rows.length), rows.length, state.view.trials.length];
  const among = matching < all ? `${matching.toLocaleString("en")} that match, among ` : "";
  part("#count").textContent = `Showing ${shown.toLocaleString("en")} of ${among}${all.toLocaleString("en")}.`;
  part("#more").hidden = shown === matching;
}

function tableRow(row) {
  const box = element("input", { type: "checkbox", checked: state.picked.has(row) });
  box.onchange = () => {
    if (box.checked) state.picked.add(row);
    else state.picked.delete(row);
    showCurves();
  };
  const [status, ...others] = state.view.columns.map(({ cells }) => textOf(cells[row]));
  const first = element("td", {}, element("label", {}, box, " ", status));
  return element("tr", {}, first, ...others.map((text) => element("td", {}, text)));
}

function pick(rows) {
  state.picked = new Set(rows);
  showRows();
  showCurves();
}

// The curves

// A trial's curve is stored as its gap or, if its objective has no minimum, as that objective.
function pointsOf(trial, { kind, source }) {
  const [places, heights] = source.curves[trial];
  const minimum = source.minima?.[trial] ?? null;
  if (kind === "gap" && minimum === null) return [];
  const base = kind === "objective" ? (minimum ?? 0) : 0;
  return heights.map((height, at) => [source.places[places][at], height === null ? null : base + height]);
}

function describe(columns, row) {
  const used = columns.filter(({ cells }) => cells[row] !== null);
  return used.map(({ name, cells }) => `${name} = ${textOf(cells[row])}`).join(", ");
}

// The height above which a diverged trial would flatten the other curves.
function ceilingOf(rows, measure) {
  const [status] = state.view.columns;
  const steady = rows.filter((row) => status.cells[row] !== "diverged").flatMap((row) => state.view.trials[row]);
  const highest = steady.flatMap((trial) => pointsOf(trial, measure)).reduce((most, [, height]) => Math.max(most, height), 0);
  return HEADROOM * highest || Infinity;
}

function showCurves() {
  const measure = measures[part("#measure").selectedIndex];
  const rows = [...state.picked].slice(0, sweep.colours.length);
  const settings = state.view.columns.filter((column) => column.isSetting);
  const differing = settings.filter(({ cells }) => rows.some((row) => cells[row] !== cells[rows[0]]));
  const [curves, key, ceiling] = [[], [], ceilingOf(rows, measure)];
  rows.forEach((row, look) => {
    const [colour, [dashes, border]] = [sweep.colours[look], LINES[look % LINES.length]];
    const own = state.view.trials[row].map((trial) => ({ points: pointsOf(trial, measure), colour, dashes }));
    const isCutOff = own.some(({ points }) => points.some(([, height]) => height > ceiling));
    const blowUp = isCutOff ? ` (diverged: cut off at ${formatNumber(ceiling, 2)})` : "";
    const remark = own[0].points.length ? blowUp : " (no minimum, so no gap)";
    const entry = element("li", {}, describe(differing.length ? differing : settings, row) + remark);
    entry.style.setProperty("--line", `3px ${border} ${colour}`);
    curves.push(...own);
    key.push(entry);
  });
  drawChart(part("#chart"), curves, measure.source.x, measure.label, ceiling);
  part("#key").replaceChildren(...key);

  const shared = differing.length ? describe(settings.filter((column) => !differing.includes(column)), rows[0]) : "";
  part("#chart-scope").textContent = [
    rows.length < state.picked.size && `These are the first ${rows.length} of the ${state.picked.size} picked rows.`,
    shared && `All have ${shared}.`,
    curves.length > rows.length && "Each seed has a line.",
    curves.some(({ points }) => points.some(([, height]) => height === null)) && "A cross marks an overflow.",
    measure.source.thinnedTo && `Curves are thinned to ${measure.source.thinnedTo} points; the run's files have all.`,
  ].filter(Boolean).join(" ");
}

part("#measure").append(...measures.map(({ label, source }) => element("option", {}, `${label}, by ${source.x}`)));
part("#measure").onchange = showCurves;
part("#by-seed").hidden = !sweep.views.trials;
part("#by-seed input").onchange = ({ target }) => switchView(target.checked ? sweep.views.trials : sweep.views.settings);
part("#pick-shown").onclick = () => pick(matchingRows());
part("#pick-none").onclick = () => pick([]);
part("#more").onclick = () => {
  state.shown *= 2;
  showRows();
};
openView(sweep.views.settings);
explorer.hidden = false;
