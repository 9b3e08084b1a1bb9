// A table that is wider than the window says so, since a phone shows no scroll bar.

for (const box of document.querySelectorAll(".scroll")) {
  const cue = Object.assign(document.createElement("p"), { className: "cue", hidden: true });
  cue.textContent = "Scroll the table sideways for more columns →";
  box.before(cue);
  const watcher = new ResizeObserver(() => {
    const isWide = box.scrollWidth > box.clientWidth + 1;
    requestAnimationFrame(() => {
      cue.hidden = !isWide;
      box.classList.toggle("is-wide", isWide);
    });
  });
  watcher.observe(box);
  watcher.observe(box.querySelector("table"));
}
