// Asking the server.

export async function ask(action, body) {
  let response;
  try {
    response = await fetch(`api/${action}`, { method: "POST", body: body instanceof Blob ? body : JSON.stringify(body) });
  } catch {
    throw new Error("The server does not answer. Start `jaxlogreg playground` again.");
  }
  const answer = await response.json().catch(() => ({ error: "The server failed. Its terminal says why." }));
  if (answer.error) throw new Error(answer.error);
  return answer;
}

/** Work of which only the latest counts. Whatever comes of earlier work, an answer or a refusal, is dropped. */
export class Latest {
  #current = null;

  async run(work, { onAnswer, onRefusal }) {
    const ticket = Symbol();
    this.#current = ticket;
    let answer;
    try {
      answer = await work();
    } catch (error) {
      if (this.#current === ticket) onRefusal(error.message);
      return;
    }
    if (this.#current === ticket) onAnswer(answer);
  }

  cancel() {
    this.#current = null;
  }
}
