// Tables, and rows of panels, in a window that may be too narrow for them.

const LONGEST_WHOLE_WORD = 22; // characters, which fit in a phone's column of names

// A browser takes days_since_last_login for one word, and would break it at any letter.
for (const cell of document.querySelectorAll('td[style$="left"]')) {
  const words = cell.textContent.split(/(?<= )/);
  const parts = words.flatMap((word) => (word.length > LONGEST_WHOLE_WORD ? word.split(/(?<=[_/]|\D\.)|(?=\[)/) : word));
  if (parts.length > words.length) cell.replaceChildren(...parts.flatMap((part) => [part, document.createElement("wbr")]));
}

// What is wider than the window says so, since a phone shows no scroll bar.
for (const box of document.querySelectorAll(".scroll")) {
  const cue = Object.assign(document.createElement("p"), { className: "cue", hidden: true });
  cue.textContent = `Scroll sideways for more ${box.querySelector("table") ? "columns" : "panels"} →`;
  box.before(cue);
  const watcher = new ResizeObserver(() => {
    const isWide = box.scrollWidth > box.clientWidth + 1;
    requestAnimationFrame(() => {
      cue.hidden = !isWide;
      box.classList.toggle("is-wide", isWide);
    });
  });
  watcher.observe(box);
  watcher.observe(box.firstElementChild);
}
