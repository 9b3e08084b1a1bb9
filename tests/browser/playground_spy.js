// Runs before the playground's own scripts. It can hold the server's answers back, and notes what is sent and drawn.

const realFetch = window.fetch;

window.spy = {
  isHolding: false,
  held: [], // a function for each request, in the order of asking, which lets its answer through
  lastSent: null, // the body of the latest request
  texts: {}, // by canvas, what was written since it was last cleared
  fills: {}, // likewise, how many shapes were filled in each colour

  /** Resolves once the page has dealt with the answer. */
  async release(index) {
    await this.held[index]();
    await new Promise((resolve) => setTimeout(resolve));
  },
};

window.fetch = (address, options) => {
  spy.lastSent = options.body;
  if (!spy.isHolding) return realFetch(address, options);
  const arrival = realFetch(address, options).then((response) => response.json());
  return new Promise((deliver) => {
    spy.held.push(async () => {
      const answer = await arrival;
      deliver({ json: async () => answer });
    });
  });
};

function watch(method, note) {
  const real = CanvasRenderingContext2D.prototype[method];
  CanvasRenderingContext2D.prototype[method] = function (...values) {
    note(this, ...values);
    return real.apply(this, values);
  };
}

// The page scales a context each time that it clears one.
watch("scale", ({ canvas }) => {
  spy.texts[canvas.id] = [];
  spy.fills[canvas.id] = {};
});
watch("fillText", ({ canvas, textAlign }, text, x, y) => spy.texts[canvas.id].push({ text, x, y, textAlign }));
watch("fill", ({ canvas, fillStyle }) => {
  spy.fills[canvas.id][fillStyle] = (spy.fills[canvas.id][fillStyle] ?? 0) + 1;
});
