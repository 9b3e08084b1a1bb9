// Names from the user's file, where there is little room for them.

/** The name without the first words that it shares with the other, since its end would otherwise be cut off. */
export function withoutSharedStart(name, other) {
  const [words, otherWords] = [name, other].map((each) => each.split(/(?<=[ _])/));
  const shared = words.findIndex((word, at) => word !== otherWords[at]);
  return shared > 0 ? `…${words.slice(shared).join("")}` : name;
}
