// What a press on the chart does: it drags the probe, or adds a point.

import { byId } from "./dom.js";
import { isInside, snapped } from "./geometry.js";
import { probeFields, probeOf } from "./probe.js";
import { state, updateForm } from "./state.js";
import { addPoint } from "./training.js";

const GRAB_PIXELS = 12;

/** `currentChart` gives the chart as it was last drawn, which knows where its axes are. */
export function listenToPointer(canvas, currentChart) {
  function pointOf(event) {
    const { left, top } = canvas.getBoundingClientRect();
    return currentChart().toData([event.clientX - left, event.clientY - top]);
  }

  function isOnProbe(point) {
    const probe = probeOf(state.data.view, state.form);
    return probe !== null && currentChart().pixelsBetween(probe, point) <= GRAB_PIXELS;
  }

  function moveProbe(event) {
    updateForm(probeFields(snapped(state.data.view, pointOf(event))));
  }

  canvas.addEventListener("pointerdown", (event) => {
    const isPlainPress = event.button === 0 && !event.ctrlKey; // on a Mac, Control makes it a right-click
    if (!isPlainPress || !state.data) return;
    const point = pointOf(event);
    const tool = byId("tool").value;
    const isOnPlot = isInside(state.data.view, point);
    if (isOnProbe(point) || (isOnPlot && tool === "probe")) {
      canvas.setPointerCapture(event.pointerId);
      moveProbe(event);
    } else if (isOnPlot) {
      addPoint([...snapped(state.data.view, point), Number(tool)]);
    }
  });

  canvas.addEventListener("pointermove", (event) => {
    if (canvas.hasPointerCapture(event.pointerId)) moveProbe(event);
  });
}
